import type { OwnerPattern } from "../policy.ts";
import {
  hostPrograms,
  NODEPORT_RANGE,
  overlay,
  type Profile,
  serviceHealthChecks,
  TCP_AND_UDP,
  units,
} from "./profile.ts";

/** Only the platform may create a namespace with this prefix. */
function platform(...names: string[]): OwnerPattern[] {
  return names.map((name) => ({ namespace: `openshift-${name}` }));
}

const KUBELET = [...hostPrograms("kubelet"), ...units("kubelet")];
const NETWORK = platform("ovn-kubernetes", "sdn");

/** openshift-kni/commatrix: docs/stable/raw/{aws,bm}.csv, and the network flow matrix in OpenShift's manual */
export const openshift: Profile = {
  evidence: {
    labels: ["node.openshift.io/os_id"],
    systems: ["Red Hat Enterprise Linux CoreOS*", "CentOS Stream CoreOS*"],
  },
  entries: [
    { ports: [22], owners: [...hostPrograms("sshd"), ...units("sshd")], reason: "SSH" },
    { ports: [53], protocols: TCP_AND_UDP, owners: platform("dns", "*-infra"), reason: "Cluster DNS" },
    {
      ports: [111],
      protocols: TCP_AND_UDP,
      owners: [...hostPrograms("rpcbind"), ...units("rpcbind")],
      keptPrivate: true,
      reason: "rpcbind, for NFS",
    },
    {
      ports: [8798, 9001, 9637, 22623, 22624],
      owners: platform("machine-config-operator"),
      reason: "Machine configuration",
    },
    { ports: [9100], owners: platform("monitoring"), reason: "node_exporter's metrics" },
    {
      ports: [9103, 9105, 9107, 9108, 10256],
      owners: NETWORK,
      reason: "The cluster network's metrics and health checks",
    },
    { ports: [NODEPORT_RANGE], protocols: TCP_AND_UDP, owners: NETWORK, reason: "Held for a NodePort" },
    serviceHealthChecks("ovnkube", "openshift-sdn-node"),
    overlay(6081, "OVN's Geneve tunnel", "genev_sys_*"),
    { ports: [10250], owners: KUBELET, reason: "Kubelet API" },
    { ports: [18080], owners: platform("*-infra"), reason: "CoreDNS's health check" },
    { ports: [80, 443, 1936], owners: platform("ingress"), asHostPort: true, reason: "Router" },
    {
      ports: [
        [2379, 2381],
        [9978, 9980],
      ],
      owners: platform("etcd"),
      keptPrivate: true,
      reason: "etcd",
    },
    { ports: [6080, 6443, 17697], owners: platform("kube-apiserver"), reason: "Kubernetes API server" },
    { ports: [10357], owners: platform("kube-apiserver", "kube-controller-manager"), reason: "A health check" },
    { ports: [9099], owners: platform("cluster-version"), reason: "The version operator's metrics" },
    { ports: [8080, 9104], owners: platform("network-operator"), reason: "The network operator's metrics" },
    { ports: [9192], owners: platform("cluster-machine-approver"), reason: "The machine approver's metrics" },
    {
      ports: [9258, 9443, 10258],
      owners: platform("cloud-controller-manager*"),
      reason: "The cloud controller's metrics and webhook",
    },
    { ports: [6180, 6183, 6385, 6388], owners: platform("machine-api"), reason: "Bare-metal provisioning" },
    { ports: [9444, 9445, 9454], owners: platform("*-infra"), reason: "The API's load balancer" },
    { ports: [10257], owners: platform("kube-controller-manager"), reason: "The controller manager's metrics" },
    { ports: [10259], owners: platform("kube-scheduler"), reason: "The scheduler's metrics" },
    {
      ports: [8797, 9259, 9260],
      owners: platform("*"),
      bind: "loopback",
      reason: "Metrics behind an authenticating proxy",
    },
    { ports: [10248], owners: KUBELET, bind: "loopback", reason: "The kubelet's health check" },
  ],
};
