// Bundles the page into the folder named by the first argument. Scripts and styles are stored gzipped.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import process from "node:process";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";

const [, , out, packages = "node_modules"] = process.argv;
const { outputFiles } = buildSync({
  entryPoints: ["main.tsx"],
  outdir: "dist",
  entryNames: "page-[hash]",
  assetNames: "[name]-[hash]",
  loader: { ".woff2": "file" },
  target: ["chrome111", "firefox121", "safari16.4"],
  format: "esm",
  charset: "utf8",
  bundle: true,
  minify: true,
  write: false,
});
const files = new Map(outputFiles.map((file) => [basename(file.path), file.contents]));
const named = (_, ending) => [...files.keys()].find((name) => name.endsWith(ending));
files.set("index.html", readFileSync("index.html", "utf8").replace(/page(\.js|\.css)/g, named));
files.set("icon.svg", readFileSync("icon.svg"));

const bundled = Object.keys(JSON.parse(readFileSync("package.json", "utf8")).dependencies);
const licence = (name) => `${name}\n\n${readFileSync(join(packages, name, "LICENSE"), "utf8")}`;
files.set(
  "licences.txt",
  bundled
    .filter((name) => name !== "esbuild")
    .map(licence)
    .join("\n\n"),
);

rmSync(out, { recursive: true, force: true });
mkdirSync(out, { recursive: true });
for (const [name, contents] of files) {
  writeFileSync(join(out, name), /\.(js|css)$/.test(name) ? gzipSync(contents, { level: 9 }) : contents);
}
