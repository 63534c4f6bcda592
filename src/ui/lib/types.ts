// What the API sends, as far as the page reads it. /api/openapi.json describes all of it.

export type Role = "viewer" | "operator" | "admin";
export type Risk = "low" | "medium" | "high";
export type ConsoleState =
  "prompt" | "question" | "secret" | "login" | "pager" | "busy" | "offline" | "unknown";
export type Status =
  | "pending"
  | "running"
  | "done"
  | "needs_input"
  | "blocked"
  | "stale"
  | "denied"
  | "expired"
  | "cancelled"
  | "failed"
  | "unknown";

export interface Session {
  user: { name: string; role: Role; sees_everything: boolean; pass_id: string } | null;
  needs_setup: boolean;
}

export interface Console {
  state: ConsoleState;
  prompt: string | null;
  rebooting?: boolean;
}

export interface Host {
  name: string;
  type: string;
  description?: string;
  console: Console;
  profile: string;
  profile_guess?: string;
  tags: string[];
  agent_access: "gated" | "watch" | "none";
  approval: "button" | "any" | "button-for-changes";
  power?: "on" | "off" | "unknown";
  has_reset: boolean;
  baud?: number;
  place?: string;
  in_use_by?: string;
  hint?: string;
  lines: string[];
  activity: number[];
}

export interface Request {
  request_id: string;
  agent: string;
  by_agent: boolean;
  kind: "command" | "steps" | "grant" | "host" | "change";
  /** Several are joined by commas. */
  host: string;
  command: string;
  steps: { host: string; command: string; risk: Risk; why: string }[];
  risk: Risk;
  why: string;
  reason: string;
  edited_from: string | null;
  expires_in_s: number;
  needs_button: boolean;
  needs_person: boolean;
  console_name: string | null;
  armed: boolean;
  console: Console | null;
  console_now: Console | null;
}

export interface Result {
  request_id: string;
  status: Status;
  next?: string;
  edited_command?: string;
  output: string;
  next_offset?: number;
  exit_code?: number;
  device_error?: string;
}

export interface Grant {
  grant_id: string;
  agent: string;
  hosts: string[];
  max_risk: Risk;
  expires_in_s: number;
  granted_by: string;
}

export interface Gate {
  health: { version: string; frozen_by: string | null; light: string; audit_head: string; alarms: string[] };
  requests: Request[];
  grants: Grant[];
  has_button: boolean;
  simulated_panel: boolean;
  clock_synchronised: boolean;
}

export interface AuditRecord {
  seq: number;
  time: string;
  event: string;
  actor: string;
  host?: string;
  request_id?: string;
  detail: Record<string, unknown>;
}

/** Present on a change that is not made until the button is held. */
export interface MayAwaitButton {
  pending: { request_id: string } | null;
}
