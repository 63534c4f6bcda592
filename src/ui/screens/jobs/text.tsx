// What devices said, as a listing, a diff or a table.
import { Exact } from "../../parts/exact";

export function Diff({ text }: { text?: string }) {
  const kinds: Record<string, string> = { "+": "added", "-": "removed", "@": "muted" };
  return text ? (
    <pre class="job-text" tabindex={0}>
      {text
        .trimEnd()
        .split("\n")
        .map((line, index) => (
          <div key={index} class={kinds[line.charAt(0)]}>
            <Exact text={line} />
          </div>
        ))}
    </pre>
  ) : null;
}

export const Listing = ({ text }: { text?: string }) =>
  text ? (
    <pre class="job-text" tabindex={0}>
      <Exact text={text.replaceAll("\t", "    ")} />
    </pre>
  ) : null;

export function Table({ heads, rows }: { heads: string[]; rows: (string | null)[][] }) {
  return (
    <div class="job-table" tabindex={0}>
      <table>
        <thead>
          <tr>
            {heads.map((head) => (
              <th key={head}>{head}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={index}>
              {row.map((cell, column) => (
                <td key={column}>
                  <Exact text={cell ?? ""} />
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
