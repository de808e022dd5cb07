import { stringify } from "../../../support/yaml.ts";
import { LINKS } from "../testbed.ts";

export const NODE_NAME = "node-a";
const POD_CIDRS = ["10.244.0.0/24", "fd00:244::/64"];

export const namespaceObject = (name, labels = {}) => ({
  apiVersion: "v1",
  kind: "Namespace",
  metadata: { name, labels },
});

/** The testbed's node. Its InternalIPs are those of eth1. */
export const nodeObject = (name = NODE_NAME, labels = {}) => ({
  apiVersion: "v1",
  kind: "Node",
  metadata: { name, labels: { "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", ...labels } },
  spec: { podCIDRs: POD_CIDRS },
  status: { addresses: LINKS.peer.node.map((address) => ({ type: "InternalIP", address })) },
});

/**
 * A dual-stack Service with no selector, and an EndpointSlice for each family. It is a NodePort Service if it has
 * a `nodePort`. `spec` is laid over the Service's, for `type`, `sessionAffinity`, `externalIPs` and the like.
 */
export function serviceObjects({
  namespace = "default",
  name,
  protocol = "TCP",
  port = 80,
  nodePort = undefined,
  targetPort = 8080,
  endpoints = LINKS.pod.own,
  annotations = {},
  spec = {},
}) {
  const service = {
    apiVersion: "v1",
    kind: "Service",
    metadata: { namespace, name, annotations },
    spec: {
      type: nodePort ? "NodePort" : "ClusterIP",
      ipFamilyPolicy: "RequireDualStack",
      ports: [{ name: "main", protocol, port, targetPort, nodePort }],
      ...spec,
    },
  };
  const slices = ["IPv4", "IPv6"].map((addressType) => ({
    apiVersion: "discovery.k8s.io/v1",
    kind: "EndpointSlice",
    metadata: {
      namespace,
      name: `${name}-${addressType.toLowerCase()}`,
      labels: { "kubernetes.io/service-name": name },
    },
    addressType,
    ports: [{ name: "main", protocol, port: targetPort }],
    endpoints: endpoints
      .filter((address) => address.includes(":") === (addressType === "IPv6"))
      .map((address) => ({ addresses: [address], conditions: { ready: true }, nodeName: NODE_NAME })),
  }));
  return [service, ...slices];
}

/** A KubeProxyConfiguration with `settings` laid over it. */
export const kubeProxyConfig = (settings = {}) => ({
  apiVersion: "kubeproxy.config.k8s.io/v1alpha1",
  kind: "KubeProxyConfiguration",
  clusterCIDR: "10.244.0.0/16,fd00:244::/56",
  hostnameOverride: NODE_NAME,
  mode: "iptables",
  nodePortAddresses: null,
  oomScoreAdj: 0,
  ...settings,
});

/** The ConfigMap in which kubeadm keeps kube-proxy's configuration. */
export const kubeProxyConfigMap = (config) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { namespace: "kube-system", name: "kube-proxy", labels: { app: "kube-proxy" } },
  data: { "config.conf": stringify(config) },
});
