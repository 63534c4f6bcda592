// One terminal's link to a console. It watches until its reader types, so that looking blocks nobody.
import { signal } from "@preact/signals";
import { SearchAddon } from "@xterm/addon-search";
import { may, session } from "../../lib/api";
import { t } from "../../lib/prefs";
import { withQuery } from "../../lib/route";
import { Socket } from "../../lib/socket";
import { copy } from "../../parts/basics";
import { attempt, toast } from "../../parts/toast";
import { createTerminal } from "../../parts/xterm";

export interface Presence {
  you: "watching" | "awaiting_button" | "typing";
  holder: string | null;
  agent: string | null;
  plea: { agent: string; message: string } | null;
}

type News =
  | { type: "presence"; presence: Presence }
  | { type: "gap"; lost: number }
  | { type: "offline"; why: string }
  | { type: "refused"; error: { problem: string; next: string } }
  | { type: "online" | "pasted" | "ended" | "beat" };

/** Longer input than any key sends. */
const PASTE = 16;
/** JSON may spell a character in six bytes, and a message holds 1 MiB. */
const LONGEST_PASTE = 160_000;
/** Cancels a sequence that the gap cut in two, and undoes the modes that the lost output may have undone. */
const AFTER_GAP = "\x18\x1b[!p\r\n";

/** A report of the mouse or the focus counts as typing, and would take the console back. */
const NO_REPORTS = "\x1b[?1000;1002;1003;1004l";

const open = new Set<Line>();

export function releaseConsoles(hosts: string[]) {
  for (const line of open) if (hosts.includes(line.host) && line.typing) line.order("release");
}

export class Line {
  readonly terminal;
  readonly search = new SearchAddon();
  /** Undefined while there is no link. */
  readonly presence = signal<Presence>();
  readonly problem = signal<string>();
  readonly pasting = signal(false);
  /** The on-screen Ctrl is down for the next key. */
  readonly control = signal(false);
  readonly finding = signal(false);
  private readonly socket: Socket<News>;
  private offset?: bigint;
  private links = 0;
  private wasTyping = false;
  /** The console has been asked for, and the answer has yet to come. Keys line up behind that order. */
  private taking = false;

  constructor(
    readonly host: string,
    element: HTMLElement,
  ) {
    this.terminal = createTerminal(element);
    this.terminal.loadAddon(this.search);
    this.terminal.onData((keys) => this.type(keys));
    this.terminal.onResize(() => this.sendSize());
    this.terminal.attachCustomKeyEventHandler((event) => !this.shortcut(event));
    this.socket = new Socket<News>({
      path: () =>
        withQuery(`hosts/${encodeURIComponent(host)}/console`, {
          mode: "watch",
          offset: this.offset?.toString(),
        }),
      message: (news) => this.hear(news),
      bytes: (frame) => this.draw(frame),
      lost: () => {
        this.links++;
        this.taking = false;
        this.presence.value = undefined;
        this.pasting.value = false;
      },
    });
    open.add(this);
  }

  get typing() {
    return this.presence.peek()?.you === "typing";
  }

  close() {
    open.delete(this);
    this.socket.close();
    this.terminal.dispose();
  }

  order(type: "take" | "release" | "break" | "baud" | "stop", details?: object) {
    // First, since gaining the focus can send a report of its own.
    this.terminal.focus();
    this.socket.send({ type, ...details });
    if (type === "take" || type === "release") this.taking = type === "take";
  }

  /** Takes a free console. Taking one from somebody else needs the button that says so. */
  claim() {
    const presence = this.presence.peek();
    if (this.typing || this.taking) return true;
    const occupant = presence?.holder ?? presence?.agent;
    if (!presence) toast(t("Not connected. Nothing was sent.", "未接続のため、送信していません。"), "warn");
    else if (!may("operator"))
      toast(t("Your role can only watch.", "この権限では閲覧のみ可能です。"), "warn");
    else if (occupant && !presence.plea)
      toast(
        t(
          `${occupant} has this console. Take it over to type.`,
          `${occupant} が使用中です。入力するには引き継いでください。`,
        ),
        "warn",
      );
    else {
      this.order("take");
      return true;
    }
    return false;
  }

  type(keys: string) {
    if (this.control.peek() && /^[ @-~]$/.test(keys)) keys = String.fromCharCode(keys.charCodeAt(0) & 0x1f);
    this.control.value = false;
    if (keys.length > LONGEST_PASTE) {
      return toast(
        t(
          `A paste can have ${LONGEST_PASTE} characters. Nothing was sent: split it up.`,
          `貼り付けは ${LONGEST_PASTE} 文字までです。分割してください。`,
        ),
        "bad",
      );
    }
    if (!this.claim()) return;
    if (keys === "\x03" && this.pasting.peek()) return this.order("stop");
    if (keys.length <= PASTE) return this.socket.send(new TextEncoder().encode(keys));
    this.pasting.value = true;
    this.socket.send({ type: "paste", text: keys });
  }

  /** Whether the page or the browser takes this key, and not the device. */
  private shortcut(event: KeyboardEvent) {
    if (!event.metaKey && !(event.ctrlKey && event.shiftKey)) return false;
    const action = {
      KeyF: () => (this.finding.value = true),
      KeyC: () => this.terminal.hasSelection() && copy(this.terminal.getSelection()),
      // Tab belongs to the device, so a keyboard needs another way out.
      KeyL: () => document.querySelector<HTMLElement>(".destination[aria-current]")?.focus(),
    }[event.code];
    if (action && event.type === "keydown") {
      event.preventDefault();
      void attempt(action);
    }
    return !!action || event.code === "KeyV";
  }

  private sendSize() {
    this.socket.send({ type: "resize", columns: this.terminal.cols, rows: this.terminal.rows });
  }

  private draw(frame: ArrayBuffer) {
    this.offset = new DataView(frame).getBigUint64(0);
    const [bytes, link] = [new Uint8Array(frame, 8), this.links];
    this.terminal.write(
      bytes,
      () => link === this.links && this.socket.send({ type: "drawn", bytes: bytes.length }),
    );
  }

  private hear(news: News) {
    switch (news.type) {
      case "presence":
        if (!this.presence.peek()) this.begin(news.presence);
        this.presence.value = news.presence;
        if (this.wasTyping && !this.typing) this.terminal.write(NO_REPORTS);
        this.wasTyping = this.typing;
        if (news.presence.you !== "watching") this.taking = false;
        return;
      case "gap": {
        const count = news.lost.toLocaleString();
        const text = t(
          `${count} bytes skipped here; see the recording`,
          `${count} バイトを省略しました。記録を参照してください`,
        );
        return this.terminal.write(`${AFTER_GAP}\x1b[7m ${text} \x1b[m\r\n`);
      }
      case "offline":
        return void (this.problem.value = news.why);
      case "online":
        return void (this.problem.value = undefined);
      case "pasted":
        return void (this.pasting.value = false);
      case "refused":
        this.taking = false;
        if (this.presence.peek()) toast(`${news.error.problem} ${news.error.next}`, "bad");
        else this.problem.value = news.error.problem;
    }
  }

  /** The box may not have noticed yet that the last link died, and still count it as the holder. */
  private begin({ holder, agent }: Presence) {
    this.problem.value = undefined;
    this.sendSize();
    if (this.wasTyping && !agent && (!holder || holder === session.peek()?.user?.name))
      this.socket.send({ type: "take" });
  }
}
