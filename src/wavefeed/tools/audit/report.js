"use strict";
// Users' text goes only into textContent.
const { columns, findings, sounds } = JSON.parse(document.getElementById("scan").textContent);
const names = Object.keys(columns);
const allRows = (columns.id ?? []).map((_, row) => row);

function element(name, className, ...children) {
  const made = document.createElement(name);
  made.className = className;
  made.append(...children);
  return made;
}

function button(text, action) {
  return Object.assign(element("button", "", text), { onclick: action });
}

function player(row) {
  if (!(row in sounds)) return "";
  const src = `data:audio/mpeg;base64,${sounds[row]}`;
  return Object.assign(element("audio", ""), { controls: true, preload: "metadata", src, title: columns.id[row] });
}

// Shows `size` items at a time.
function paged(place, items, size, draw, first = 0) {
  const last = Math.min(first + size, items.length);
  const turn = (text, to) =>
    Object.assign(button(text, () => paged(place, items, size, draw, to)), { disabled: to < 0 || to >= items.length });
  const count = items.length ? `${first + 1}–${last} of ${items.length.toLocaleString("en")}` : "None";
  const pager = element("p", "pager", turn("Previous", first - size), count, turn("Next", first + size));
  document.getElementById(place).replaceChildren(pager, draw(items.slice(first, last)));
}

function findingCard([severity, kind, message, row, twin]) {
  const heading = element("h3", severity, `${severity}: ${kind}`);
  return element("article", "", heading, element("p", "text", message), element("div", "line", player(row), player(twin)));
}

function showFindings() {
  const wanted = document.getElementById("kind").value;
  const shown = findings.filter(([, kind]) => !wanted || kind === wanted);
  paged("findings", shown, 10, (some) => element("div", "", ...some.map(findingCard)));
}

let order = allRows;
let sortedBy = null;
let direction = 1;
let searched = null;

function sortBy(name) {
  direction = name === sortedBy ? -direction : 1;
  sortedBy = name;
  const values = columns[name];
  const isBlank = (row) => values[row] === null || values[row] === "";
  const compare = (a, b) => (values[a] > values[b]) - (values[a] < values[b]);
  order = allRows.slice().sort((a, b) => isBlank(a) - isBlank(b) || direction * compare(a, b));
  showClips();
}

function clipTable(rows) {
  const arrow = (name) => (name === sortedBy ? (direction > 0 ? " ↑" : " ↓") : "");
  const head = names.map((name) => element("th", "", button(name + arrow(name), () => sortBy(name))));
  const cell = (value) => element("td", typeof value, String(value ?? ""));
  const line = (row) => element("tr", "", ...names.map((name) => cell(columns[name][row])), element("td", "", player(row)));
  return element("div", "wide", element("table", "", element("tr", "", ...head, element("th", "")), ...rows.map(line)));
}

function showClips() {
  const words = document.getElementById("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length && !searched) {
    const texts = Object.values(columns).filter((values) => typeof values[0] === "string");
    searched = allRows.map((row) => texts.map((values) => values[row]).join("\n").toLowerCase());
  }
  paged("clips", order.filter((row) => words.every((word) => searched[row].includes(word))), 50, clipTable);
}

document.getElementById("kind").onchange = showFindings;
document.getElementById("search").oninput = showClips;
showFindings();
showClips();
