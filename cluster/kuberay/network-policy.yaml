# Ray runs any code that it is sent, and its token travels unencrypted. So only the cluster's own pods and
# KubeRay's operator may connect. `kubectl port-forward` is not affected.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: soundfold
spec:
  podSelector: &ours
    matchLabels:
      soundfold/ray: "true"
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: *ours
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels:
              app.kubernetes.io/component: kuberay-operator
      ports:
        - {protocol: TCP, port: 8265}
