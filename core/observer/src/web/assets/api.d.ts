// What the routes under /api answer. Rates are for each second, and null is "not known".

export interface Overview {
  cluster_id: string | null;
  quorum: Quorum;
  census: Census;
  brokers: Broker[];
  /** Oldest first. */
  history: Point[];
  moves: Moves;
}

export interface Quorum {
  role: "leader" | "follower" | "candidate" | "learner";
  /** This observer's own, which `members` lacks until it has founded or joined a quorum. */
  address: string;
  term: number;
  /** Why this observer's metadata may be out of date. */
  problem: string | null;
  members: Member[];
}

export interface Member {
  id: string;
  address: string;
  is_self: boolean;
  leads: boolean;
  votes: boolean;
  reachable: boolean | null;
}

export interface Census {
  partitions: number;
  offline: number;
  below_min_isr: number;
  under_replicated: number;
  moving: number;
}

export interface Broker {
  id: number;
  address: string;
  rack: string | null;
  state: "alive" | "leaving" | "stopping" | "down";
  nearly_full: boolean;
  /** Why it gave no figures, though it is not down. */
  problem: string | null;
  free_bytes: number | null;
  bytes_in: number | null;
  bytes_out: number | null;
  cores: Core[];
}

export interface Core {
  replicas: number;
  leaders: number;
  /** From 0 to 1. */
  busy: number | null;
  /** It does not answer its own broker. */
  stuck: boolean;
}

/** Times are in seconds. */
export interface Point {
  age: number;
  bytes_in: number;
  bytes_out: number;
  requests: number;
  produce_p50: number | null;
  produce_p99: number | null;
  sync_p99: number | null;
}

export interface Moves {
  policy: string;
  paused: boolean;
  problem: string | null;
  /** Only the first few. */
  current: CurrentMove[];
  /** Newest first, and null on an observer that does not lead. */
  recent: PastMove[] | null;
}

export interface CurrentMove {
  partition: string;
  from: number[];
  to: number[];
  reason: string | null;
  /** The bytes copied, and those in all. */
  progress: [number, number] | null;
}

export interface PastMove {
  age: number;
  partition: string;
  change: string;
  reason: string;
}

/** Some rows of a long table. */
export interface Slice<Row> {
  rows: Row[];
  skip: number;
  size: number;
  total: number;
  warnings?: string[];
}

export interface Topic {
  name: string;
  replication: number | null;
  census: Census;
  bytes_in: number | null;
  disk_bytes: number | null;
}

export interface Partition {
  index: number;
  state: "offline" | "below-min-isr" | "under-replicated" | "moving" | "healthy";
  pinned: boolean;
  replicas: Replica[];
  bytes_in: number | null;
  disk_bytes: number | null;
}

export interface Replica {
  broker: number;
  core: number;
  role: "leader" | "in-sync" | "joining" | "out-of-sync";
}

export interface Group {
  key: string;
  name: string;
  state: string;
  members: number;
  lag: number | null;
}

export interface Offset {
  partition: string;
  offset: number;
  log_end: number | null;
  lag: number | null;
}
