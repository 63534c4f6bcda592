// Text from agents and devices, shown so that nothing in it can hide.

const HIDDEN = /([^\P{Z} ]|[^\P{C}\n]|[\p{Default_Ignorable_Code_Point}\u2800\ufffc])/u;
const NOT_ASCII = /([^\n -~]+)/u;

const codePoint = (character: string) =>
  `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;

/** A letter of another alphabet can pass for a Latin one, so each is underlined. */
function underlined(text: string) {
  return text
    .split(NOT_ASCII)
    .map((part, index) => (index % 2 ? <u title={[...part].map(codePoint).join(" ")}>{part}</u> : part));
}

/** With `command`, the characters also stand strictly left to right, in the order they would be sent. */
export function Exact({ text, command }: { text: string; command?: boolean }) {
  const parts = text.split(HIDDEN).map((part, index) => {
    if (index % 2) return <mark>{codePoint(part)}</mark>;
    return command ? underlined(part) : part;
  });
  return command ? <code class="exact command">{parts}</code> : <bdi class="exact">{parts}</bdi>;
}
