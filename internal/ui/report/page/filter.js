"use strict";
// The filter only hides and shows what the page already contains, and never builds markup from text.
const form = document.querySelector("form");
const box = form.elements.words;
const lists = [...form.querySelectorAll("select")];
const drawings = document.querySelectorAll("template.drawing");

const clusters = [...document.querySelectorAll(".cluster")].map((element) => ({
  element,
  more: element.querySelector(".more-rows"),
  rowsAtOnce: Number(element.dataset.rows),
  rows: [...element.querySelectorAll(".row")].map((row) => ({
    element: row,
    more: row.querySelector(".more-members"),
    membersAtOnce: Number(element.dataset.members),
    choices: row.dataset.choices.split(" "),
    terms: row.dataset.terms.toLowerCase(),
    members: [...row.querySelectorAll(".members li")].map((li) => ({ element: li, text: li.textContent.toLowerCase() })),
  })),
}));
const total = clusters.flatMap((c) => c.rows).reduce((sum, row) => sum + row.members.length, 0);

// matches sets row.found to the nodes that match every word, and returns whether to show the row.
function matches(row, words, chosen) {
  const open = words.filter((word) => !row.terms.includes(word));
  const fits = chosen.every((choice) => row.choices.includes(choice));
  row.found = fits ? row.members.filter((m) => open.every((word) => m.text.includes(word))) : [];
  return row.found.length > 0 || (fits && open.length === 0);
}

// reveal shows the first found items, up to limit, and hides all others. The button offers the rest.
function reveal(all, found, limit, button) {
  const shown = new Set(found.slice(0, limit));
  for (const item of all) {
    if (item.element.hidden === shown.has(item)) item.element.hidden = !shown.has(item);
  }
  if (button) {
    button.hidden = found.length <= limit;
    button.textContent = `and ${found.length - shown.size} more`;
  }
}

function showMembers(row, limit) {
  reveal(row.members, row.found, limit, row.more);
  if (row.more) row.more.onclick = () => showMembers(row, limit * 10);
}

function showRows(cluster, limit, from = 0) {
  reveal(cluster.rows, cluster.found, limit, cluster.more);
  cluster.more.onclick = () => {
    showRows(cluster, limit * 3, limit);
// The button has moved far down, so keyboard focus moves to the first new row.
    const first = cluster.found[limit].element;
    first.tabIndex = -1;
    first.focus();
  };
  for (const row of cluster.found.slice(from, limit)) {
    showMembers(row, row.membersAtOnce);
    for (const gpus of row.element.querySelectorAll("[data-drawings]:empty")) {
      for (const i of gpus.dataset.drawings.match(/\d+/g) ?? []) gpus.append(drawings[i].content.cloneNode(true));
    }
  }
}

function filter() {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = lists.map((list) => list.value).filter(Boolean);
  const filtering = words.length + chosen.length > 0;
  let nodes = 0;
  for (const cluster of clusters) {
    cluster.found = cluster.rows.filter((row) => matches(row, words, chosen));
    cluster.element.hidden = filtering && cluster.found.length === 0;
    nodes += cluster.found.reduce((sum, row) => sum + row.found.length, 0);
    showRows(cluster, cluster.rowsAtOnce);
  }
  document.querySelector("output").value = filtering ? `${nodes} of ${total}` : total;
  document.getElementById("nothing").hidden = clusters.some((c) => !c.element.hidden);
}

form.addEventListener("input", () => {
  filter();
  // The bar sticks to the top, so the first match may lie above the window.
  const section = document.getElementById("nodes");
  if (section.getBoundingClientRect().top < 0) section.scrollIntoView();
});
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("keydown", (event) => {
  const typing = event.target === box && box.value !== ""; // as in ml/trainer-0
  if (event.key === "/" && !typing && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    box.focus();
    box.select();
  } else if (event.key === "Escape") {
    form.reset();
    filter();
  }
});
form.hidden = false;
filter();
