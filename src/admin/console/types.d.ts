// The types of the REST API's replies, as in openapi.json, and of the console's components.

type Kind = "flow" | "degrade" | "system" | "authority" | "param";

interface TrafficCounts {
  passes: number;
  blocks: number;
  completions: number;
  errors: number;
  responseMs: number;
}
interface Point extends TrafficCounts {
  time: number;
}
interface TrafficRow {
  name: string;
  inFlight: number;
  second: TrafficCounts;
  minute: TrafficCounts;
}
interface Resource extends TrafficRow {
  total: TrafficCounts;
  shadowBlocks: number;
  declared: boolean;
  ruled: boolean;
}
interface HotValue {
  value: string;
  paramIdx: number;
  used: number;
  blocks: number;
}
interface ResourceDetail extends Resource {
  origins: TrafficRow[];
  hotValues: HotValue[];
}
interface TreeNode extends TrafficRow {
  id: number;
  parentId: number;
  depth: number;
}

/** The other fields of a rule depend on its kind, and come from the schemas. */
interface Rule {
  kind: Kind;
  source: string;
  id?: number;
  revision?: number;
  writable?: boolean;
  unmatched?: boolean;
  [field: string]: any;
}

interface Block {
  first: number;
  last: number;
  count: number;
  resource: string;
  origin: string;
  detail: string;
  reason: string;
  shadow: boolean;
  rule: Rule | null;
}

interface Breaker {
  resource: string;
  index: number;
  state: string;
  forced: boolean;
  rule: Rule;
}
interface Switch {
  key: string;
  position: string;
}

interface Source {
  name: string;
  type: string;
  state: string;
  writable: boolean;
  writeTargetOf: Kind[];
  rules: number;
  loads: number;
  errors: number;
  loadedAt: number;
  failedAt: number;
  lastError: string;
}

interface Cluster {
  backend: string;
  degraded: boolean;
  members: number;
  rules: number;
  roundTrips: number;
  failures: number;
  fallbacks: number;
  lastError: string;
}

interface Status {
  app: string;
  version: string;
  enabled: boolean;
  hasToken: boolean;
  authorized: boolean;
  writable: boolean;
  resources: number;
  rules: number;
  reloads: number;
  overflows: number;
  openBreakers: number;
  failingSources: number;
  cluster: Cluster;
  dashboard: { host: string; registered: boolean; error: string } | null;
  notices: { time: number; message: string }[];
}

interface Schema {
  type: string;
  description?: string;
  default?: unknown;
  enum?: number[];
  "x-enum-varnames"?: string[];
  "x-minimum"?: number;
  properties?: Record<string, Schema>;
  items?: Schema;
  readOnly?: boolean;
}

type Content = Node | string | false | null | undefined;

/** A page of the console. `refresh` runs once a second while it is shown. */
interface View {
  element: HTMLElement;
  refresh(status: Status): Promise<void>;
}

interface Column<Row> {
  title: string;
  renderCell(row: Row): Content | Content[];
  numeric?: boolean;
  /** The value of the API's `sort` parameter that a click on the heading selects. */
  sort?: string;
}

interface TableOptions<Row> {
  label: string;
  columns: Column<Row>[];
  key(row: Row): string;
  empty: string;
  /** Called with the data-action of a button that was clicked in a cell. */
  onAction?(action: string, row: Row): void;
}
