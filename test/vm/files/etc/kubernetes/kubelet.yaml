# As kubeadm writes it, but patient with an emulated machine and blind to the disk of the one that runs it.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
staticPodPath: /etc/kubernetes/manifests
authentication:
  anonymous: { enabled: false }
  x509: { clientCAFile: /etc/kubernetes/ca.crt }
runtimeRequestTimeout: 10m
imageGCHighThresholdPercent: 100
evictionHard: { nodefs.available: 0%, imagefs.available: 0% }
localStorageCapacityIsolation: false
