// The terminal emulator, as the live consoles and the player both use it.
import "@xterm/xterm/css/xterm.css";
import { FitAddon } from "@xterm/addon-fit";
import { Unicode11Addon } from "@xterm/addon-unicode11";
import { Terminal } from "@xterm/xterm";

const THEME = {
  background: "#0d121b",
  foreground: "#d6deea",
  cursor: "#f2b544",
  selectionBackground: "#3b5387",
  black: "#283143",
  red: "#ff7a85",
  green: "#5bd69b",
  yellow: "#f2c566",
  blue: "#7ea4ff",
  magenta: "#d19bf7",
  cyan: "#62d3e3",
  white: "#d6deea",
  brightBlack: "#7c89a0",
  brightRed: "#ffa1a8",
  brightGreen: "#8be8bb",
  brightYellow: "#ffdf99",
  brightBlue: "#a8c1ff",
  brightMagenta: "#e4c0ff",
  brightCyan: "#9ae8f3",
  brightWhite: "#ffffff",
};

/** A serial device lays its output out for 80 columns, so the type shrinks to fit them while it stays legible. */
function fontSize(width: number) {
  // A cell is 0.6 em wide, and may be rounded to whole pixels. The scroll bar takes 14.
  const cell = Math.min(8, Math.floor((width - 14) / 80));
  return (cell < 6 ? 7 : cell) / 0.6;
}

/** A terminal that fills `element` and follows its size, until it is disposed of. */
export function createTerminal(element: HTMLElement) {
  const terminal = new Terminal({
    allowProposedApi: true,
    fontFamily: "monospace",
    lineHeight: 1.1,
    scrollback: 10_000,
    theme: THEME,
    // A device's text must not become a link.
    linkHandler: { activate: () => undefined },
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  terminal.loadAddon(new Unicode11Addon());
  terminal.unicode.activeVersion = "11";
  terminal.open(element);
  function refit() {
    if (!element.clientHeight) return;
    terminal.options.fontSize = fontSize(element.clientWidth);
    fit.fit();
  }
  const observer = new ResizeObserver(refit);
  observer.observe(element);
  terminal.loadAddon({ activate: refit, dispose: () => observer.disconnect() });
  // Cells are measured when the font is set, so it is set only once it has loaded.
  void document.fonts.load('1em "JetBrains Mono"').then(() => {
    if (!element.isConnected) return;
    terminal.options.fontFamily = getComputedStyle(element).getPropertyValue("--mono");
    refit();
  });
  return terminal;
}
