import type { ZodType } from "zod";
import type { IngressObject, KubeProxySettings, Pod, Service } from "../../collectors/kubernetes/facts.ts";
import type { Family } from "../../lib/ip/address.ts";
import type { Protocol } from "../../lib/ip/protocol.ts";
import type { Owner } from "../report/model.ts";

export interface Place {
  readonly file: string;
  readonly line: number;
}

/** What a pod's spec says of the nodes that it runs on. */
export interface PodPlacement {
  readonly nodeName: string | undefined;
  readonly labels: Readonly<Record<string, string>>;
}

/** A port that applying a manifest would open on a node. */
export interface PlannedOpening {
  readonly kind: "nodeport" | "service" | "hostport" | "socket";
  readonly protocol: Protocol;
  /** Undefined for a NodePort whose number the API server picks. */
  readonly port: number | undefined;
  /** The port behind a forward, where it is given as a number. */
  readonly targetPort?: number | undefined;
  /** Undefined for every address of the node, and for a load balancer that is yet to be given one. */
  readonly addresses?: readonly string[] | undefined;
  /** Undefined for the cluster's first family alone. */
  readonly families?: readonly Family[] | undefined;
  /** A load balancer's source ranges. */
  readonly sources?: readonly string[] | undefined;
  readonly isLoadBalancer?: boolean;
  readonly owner: Owner;
  readonly placement?: PodPlacement | undefined;
  readonly place: Place;
}

export interface Placed<T> {
  readonly value: T;
  readonly place: Place;
}

/** All that the input says of ports. Each reader adds to it. */
export interface Manifests {
  /** Counts objects of every kind, including the kinds that are ignored. */
  objectCount: number;
  readonly openings: PlannedOpening[];
  readonly services: Service[];
  /** Those that use the host's network or a hostPort, or that run ingress-nginx. */
  readonly pods: Placed<Pod>[];
  readonly ingresses: Placed<IngressObject>[];
  readonly proxyConfigs: Placed<KubeProxySettings>[];
}

/** One Kubernetes object in a file. */
export interface ManifestObject {
  readonly kind: string;
  /** For an object that names none. */
  readonly defaultNamespace: string;
  /** The value at `path`, unchecked. */
  at(path: readonly PropertyKey[]): unknown;
  /** The value at `path`. A mistake in it is a ParseError. */
  read<T>(schema: ZodType<T>, path?: readonly PropertyKey[]): T;
  /** With `within`, the first line from there on, in that value's text, that matches. */
  placeOf(path: readonly PropertyKey[], within?: RegExp): Place;
}
