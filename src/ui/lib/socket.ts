// A WebSocket that comes back by itself.

/** The box says something at least every 20 s, so a longer silence is a dead network. */
const SILENCE_MS = 50_000;
const LONGEST_PAUSE_MS = 3000;

export interface Listener<M> {
  /** Asked again for each attempt. */
  path(): string;
  message(message: M): void;
  bytes?(bytes: ArrayBuffer): void;
  lost(): void;
}

export class Socket<M> {
  private socket?: WebSocket;
  private timer?: number;
  private failures = 0;

  constructor(private readonly listener: Listener<M>) {
    this.open();
  }

  /** Nothing is queued while the link is down: a key must never arrive long after it was typed. */
  send(message: object) {
    if (this.socket?.readyState !== WebSocket.OPEN) return;
    this.socket.send(
      message instanceof Uint8Array ? (message as Uint8Array<ArrayBuffer>) : JSON.stringify(message),
    );
  }

  close() {
    clearTimeout(this.timer);
    if (!this.socket) return;
    this.socket.onmessage = this.socket.onclose = null;
    this.socket.close();
    this.socket = undefined;
  }

  private open() {
    const socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/${this.listener.path()}`);
    const began = performance.now();
    this.socket = socket;
    socket.binaryType = "arraybuffer";
    socket.onclose = () => this.retry();
    socket.onmessage = ({ data }) => {
      // A box that refuses at once also answers, so only a link that has lasted counts as a success.
      if (performance.now() - began > LONGEST_PAUSE_MS) this.failures = 0;
      this.after(SILENCE_MS, () => this.retry());
      if (typeof data === "string") this.listener.message(JSON.parse(data));
      else this.listener.bytes?.(data);
    };
    this.after(SILENCE_MS, () => this.retry());
  }

  private retry() {
    this.close();
    this.after(Math.min(LONGEST_PAUSE_MS, 200 * 2 ** this.failures++), () => this.open());
    this.listener.lost();
  }

  private after(ms: number, action: () => void) {
    clearTimeout(this.timer);
    this.timer = setTimeout(action, ms);
  }
}
