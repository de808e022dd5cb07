// What each distribution opens beyond the kubeadm profile, or opens under another owner.
import { TALOS_SERVICE } from "../../../collectors/owners/unheld.ts";
import type { OwnerPattern } from "../policy.ts";
import { CONTROLLER_METRICS, PROXY_METRICS, proxyMetricsIn, SCHEDULER_METRICS } from "./kubeadm.ts";
import {
  hostPrograms,
  NODEPORT_RANGE,
  type Profile,
  type ProfileEntry,
  shippedWide,
  systemPods,
  TCP_AND_UDP,
  tunnel,
} from "./profile.ts";
import { DISTRIBUTIONS, TALOS_APID } from "./signs.ts";

const onHost = (...paths: string[]): OwnerPattern[] => paths.map((exe) => ({ exe, container: "", namespace: "" }));

/** RKE2 writes its static pods anew at each start. */
function inRke2(entry: ProfileEntry, line: string): ProfileEntry {
  const remedy = { summary: "Set this in /etc/rancher/rke2/config.yaml, and restart RKE2:", line };
  return { ...entry, remedy, evidence: DISTRIBUTIONS.rke2 };
}

/** rancher/rke2-docs: docs/install/requirements.md; rancher/rke2-charts: rke2-canal's values.yaml, which turns Felix's metrics on */
export const rke2: Profile = {
  entries: [
    { ports: [9345], owners: [...hostPrograms("rke2"), ...onHost("/opt/rke2/bin/rke2")], reason: "RKE2's supervisor" },
    { ports: [9091, 9099], owners: systemPods("rke2-canal"), reason: "Canal's metrics and health check" },
    { ports: [80, 443], owners: systemPods("rke2-traefik"), asHostPort: true, reason: "The bundled Traefik ingress" },
    inRke2(PROXY_METRICS, 'kube-proxy-arg: ["metrics-bind-address=127.0.0.1"]'),
    inRke2(CONTROLLER_METRICS, 'kube-controller-manager-arg: ["bind-address=127.0.0.1"]'),
    inRke2(SCHEDULER_METRICS, 'kube-scheduler-arg: ["bind-address=127.0.0.1"]'),
  ],
};

const k0sProgram = (name: string): OwnerPattern[] => onHost(`/var/lib/k0s/bin/${name}`);

/** k0sproject/k0s: docs/networking.md and pkg/apis/k0s/v1beta1/kubeproxy.go */
export const k0s: Profile = {
  entries: [
    { ports: [6443], owners: k0sProgram("kube-apiserver"), reason: "Kubernetes API server" },
    { ports: [2380], owners: k0sProgram("etcd"), bind: "address", keptPrivate: true, reason: "etcd's peers" },
    { ports: [9443], owners: hostPrograms("k0s"), reason: "k0s's join API" },
    { ports: [8132], owners: k0sProgram("konnectivity-server"), reason: "Konnectivity" },
    shippedWide(proxyMetricsIn("spec.network.kubeProxy of k0s.yaml"), "k0s", DISTRIBUTIONS.k0s),
  ],
};

/** From 1.14 on pods are in a nested pid namespace, where Talos's own services show only by their sockets' user. */
const unseen = (user: string): OwnerPattern => ({
  process: TALOS_SERVICE,
  user,
  exe: "",
  container: "",
  namespace: "",
});

/** siderolabs/talos: pkg/machinery/constants/constants.go and internal/app/machined/pkg/controllers/etcd/spec.go */
export const talos: Profile = {
  evidence: DISTRIBUTIONS.talos,
  entries: [
    { ports: [50000], owners: [TALOS_APID, unseen("50")], reason: "The Talos API" },
    { ports: [50001], owners: [{ ...TALOS_APID, exe: "/trustd", user: "51" }, unseen("51")], reason: "Talos's trustd" },
    {
      ports: [2379, 2380, 2383],
      owners: [{ ...TALOS_APID, exe: "/usr/local/bin/etcd", user: "60" }],
      keptPrivate: true,
      reason: "etcd's clients and peers, which Talos binds to a wildcard",
    },
    {
      ports: [53],
      protocols: TCP_AND_UDP,
      owners: [unseen("root")],
      addresses: ["127.0.0.53/32", "169.254.116.108/32"],
      reason: "machined's DNS cache, on its own addresses",
    },
    tunnel(51820, "KubeSpan's WireGuard tunnel", "kubespan"),
  ],
};

const KUBELITE = onHost("/snap/microk8s/*/kubelite");

function inKubelite(entry: ProfileEntry, component: string): ProfileEntry {
  const summary = `Add this to /var/snap/microk8s/current/args/${component}, and restart MicroK8s:`;
  const remedy = { summary, line: "--bind-address=127.0.0.1" };
  return shippedWide({ ...entry, owners: KUBELITE, remedy }, "MicroK8s", DISTRIBUTIONS.microk8s);
}

/** canonical/microk8s: microk8s-resources/default-args, and init_cluster in microk8s-resources/actions/common/utils.sh */
export const microk8s: Profile = {
  entries: [
    { ports: [16443], owners: KUBELITE, reason: "Kubernetes API server" },
    { ports: [10250], owners: KUBELITE, reason: "Kubelet API" },
    { ports: [NODEPORT_RANGE], owners: KUBELITE, reason: "A Service's healthCheckNodePort" },
    { ports: [10248, 10249, 10256], owners: KUBELITE, bind: "loopback", reason: "Internal to MicroK8s" },
    { ports: [25000], owners: onHost("/snap/microk8s/*/bin/cluster-agent"), reason: "MicroK8s's join API" },
    {
      ports: [19001],
      owners: onHost("/snap/microk8s/*/bin/k8s-dqlite"),
      bind: "address",
      keptPrivate: true,
      reason: "Dqlite's peers",
    },
    inKubelite(CONTROLLER_METRICS, "kube-controller-manager"),
    inKubelite(SCHEDULER_METRICS, "kube-scheduler"),
  ],
};

/** kubernetes/minikube: pkg/minikube/constants/constants.go */
export const minikube: Profile = {
  evidence: DISTRIBUTIONS.minikube,
  entries: [
    { ports: [8443], owners: systemPods("kube-apiserver"), reason: "Kubernetes API server" },
    { ports: [2376], owners: hostPrograms("dockerd"), reason: "The Docker API with TLS, for minikube docker-env" },
  ],
};

/** kubernetes-sigs/kind: images/base/files/usr/local/bin/entrypoint. k3d and minikube's Docker driver do the same. */
export const kind: Profile = {
  entries: [
    {
      ports: [53],
      protocols: TCP_AND_UDP,
      owners: [{}],
      leadsTo: "127.0.0.11",
      reason: "The gateway's DNS port, forwarded to Docker's resolver",
    },
  ],
};

/** kubernetes-sigs/kubespray: roles/kubernetes/control-plane/defaults and node/templates/loadbalancer/nginx.conf.j2 */
export const kubespray: Profile = {
  entries: [
    { ports: [8081], owners: systemPods("nginx-proxy"), reason: "The health check of the API's local load balancer" },
    shippedWide(CONTROLLER_METRICS, "Kubespray", DISTRIBUTIONS.kubespray),
    shippedWide(SCHEDULER_METRICS, "Kubespray", DISTRIBUTIONS.kubespray),
  ],
};
