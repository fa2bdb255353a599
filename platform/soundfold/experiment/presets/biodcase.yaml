# BioDCASE's task 2, Antarctic blue and fin whale calls, in the challenge's three classes and by its rule.
# Set data.root. The run writes the held-out detections as a submission, biodcase.csv.
data:
  classes: {bmabz: [bma, bmb, bmz], d: [bmd, bpd], bp: [bp20, bp20plus]}
task: boxes
features: {sample_rate: 250, window_s: 32.768, n_fft: 256, stft_hop: 32}
model: {name: yolo-tiny}
scoring: {rule: biodcase}
