# The 12 models of GetNetUPAM's Table 3. The paper leaves its baselines' layers open, so these are timm's.
# The short-window models drop windows that hold a small piece of a call; those ending in A count them as calls.
extends: getnetupam
sweep:
  reference: 60sDense
  variants:
    4sBase: &short
      features: {window_s: 4.5, hop_s: 2.5, stft_hop: 25}
      scoring.most_joined: null
      model.name: densenet121
    4sRes: {<<: *short, model.name: resnet18}
    4sSCNN: {<<: *short, model.name: cnn}
    4sARP-N: &short-arpn {<<: *short, model.name: arpan, model.attention: none, model.pool_to: [24, 16]}
    4sResA: {<<: *short, model.name: resnet18, labels.partial: present}
    4sARP-NA: {<<: *short-arpn, labels.partial: present}
    60sPre: {model: {name: resnet50, pretrained: true}}
    60sBase: {model.name: resnet18}
    60sDense: {model.name: densenet121}
    ARP-N: {model.attention: none}
    ARPA-FN: {model.attention_in: last}
    ARPA-N: {}
