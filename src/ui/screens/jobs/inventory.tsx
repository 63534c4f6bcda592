// What the devices are, and how they are cabled.
import { may, useApi } from "../../lib/api";
import { revision } from "../../lib/live";
import { t } from "../../lib/prefs";
import { dateTime } from "../../lib/time";
import { Button, Empty, Notice, Section } from "../../parts/basics";
import { start } from "./job";
import { Table } from "./text";

type Facts = Record<"platform" | "model" | "serial" | "version" | "uptime", string | null> & {
  host: string;
  time: string;
  error?: string;
  problems: string[];
  interfaces: { name: string; status: string | null; addresses: string[] }[];
};
type Link = Record<"from" | "from_port" | "to" | "to_port", string>;

/** Devices stand on a ring that grows with their number. A neighbour that is not a host is dashed. */
function Diagram({ hosts, links }: { hosts: string[]; links: Link[] }) {
  const names = [...new Set(links.flatMap(({ from, to }) => [from, to]))];
  const radius = Math.max(110, names.length * 20);
  const place = (name: string) => {
    const angle = (2 * Math.PI * names.indexOf(name)) / names.length;
    return { x: -Math.cos(angle) * radius * 2.2, y: Math.sin(angle) * radius };
  };
  const [width, height] = [radius * 4.4 + 180, radius * 2 + 60];
  const pairs = new Map<string, Link[]>();
  for (const link of links) {
    const key = JSON.stringify([link.from, link.to]);
    pairs.set(key, [...(pairs.get(key) ?? []), link]);
  }
  const short = (port: string) => port.replace(/^([A-Z][a-z])[A-Za-z]+/, "$1");
  return (
    <svg
      class="job-diagram"
      viewBox={`${-width / 2} ${-height / 2} ${width} ${height}`}
      role="img"
      aria-label={t("The links between devices", "機器間の接続")}
    >
      {[...pairs].map(([key, cables]) => {
        const [a, b] = [place(cables[0]?.from ?? ""), place(cables[0]?.to ?? "")];
        return (
          <g key={key}>
            <line x1={a.x} y1={a.y} x2={b.x} y2={b.y} />
            {cables.map(({ from_port, to_port }, index) => (
              <text key={index} class="port" x={(a.x + b.x) / 2} y={(a.y + b.y) / 2 + index * 14}>
                {`${short(from_port)} – ${short(to_port)}`}
              </text>
            ))}
          </g>
        );
      })}
      {names.map((name) => (
        <g key={name} transform={`translate(${place(name).x} ${place(name).y})`}>
          <title>{name}</title>
          <rect x={-75} y={-16} width={150} height={32} rx={6} class={hosts.includes(name) ? "" : "outside"} />
          <text>{name.length > 20 ? `${name.slice(0, 19)}…` : name}</text>
        </g>
      ))}
    </svg>
  );
}

export function Inventory() {
  const { data, error } = useApi<{ hosts: Facts[]; links: Link[] }>("inventory", revision.value);
  const title = t("Collect the inventory", "インベントリを収集");
  const collect = may("operator") && (
    <Button kind="primary" onClick={() => start(title, { job: "inventory", hosts: ["*"] })}>
      {title}
    </Button>
  );
  if (!data) return <Notice>{error}</Notice>;
  const { hosts, links } = data;
  if (!hosts.length) {
    return (
      <Empty icon="rack" title={t("Nothing has been collected yet", "まだ収集していません")}>
        {collect}
      </Empty>
    );
  }
  const actions = (
    <div class="cluster">
      <a class="button" href="/api/inventory/markdown" download="inventory.md">
        Markdown
      </a>
      {collect}
    </div>
  );
  return (
    <>
      <Section title={t("Devices", "機器")} action={actions}>
        <Table
          heads={t(
            "Host,Platform,Model,Serial number,Version,Uptime",
            "ホスト,プラットフォーム,モデル,シリアル番号,バージョン,稼働時間",
          ).split(",")}
          rows={hosts.map((it) => [it.host, it.platform, it.model, it.serial, it.version, it.uptime])}
        />
      </Section>
      {links.length > 0 && (
        <Section title={t("Links", "接続")}>
          <div class="job-table" tabindex={0}>
            <Diagram hosts={hosts.map(({ host }) => host)} links={links} />
          </div>
        </Section>
      )}
      {hosts.map(({ host, time, error, problems, interfaces }) => (
        <Section key={host} title={host} about={dateTime(time)}>
          <Notice>{error}</Notice>
          <Notice tone="warn">{problems.join(" ")}</Notice>
          {interfaces.length > 0 && (
            <details class="job-details">
              <summary>{t(`${interfaces.length} interfaces`, `インターフェース ${interfaces.length} 個`)}</summary>
              <Table
                heads={[t("Interface", "インターフェース"), t("Status", "状態"), t("Addresses", "アドレス")]}
                rows={interfaces.map(({ name, status, addresses }) => [name, status, addresses.join(", ")])}
              />
            </details>
          )}
        </Section>
      ))}
    </>
  );
}
