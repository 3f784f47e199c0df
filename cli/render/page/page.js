// Fills the page. A record's text goes in as text nodes, never as markup.

const FIGURES = JSON.parse(document.getElementById("figures").textContent);
const ROWS_AT_FIRST = 20;

const byId = (id) => document.getElementById(id);

function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

function fillTable(table, headings, rows) {
  const row = (tag, cells) => make("tr", ...cells.map((cell) => make(tag, cell)));
  table.hidden = rows.length === 0;
  table.replaceChildren(row("th", headings));
  for (const cells of rows) table.append(row("td", cells));
}

function showSummary(ranks) {
  const isOne = ranks.length === 1;
  const timelines = ranks.flatMap((rank) => rank.timeline ?? []);
  const loans = timelines.flatMap((timeline) => timeline.marks.filter((mark) => mark.type === "loan"));
  const totals = [
    [isOne ? "Peak" : "Highest rank's peak", timelines.length > 0 && formatSize(highest(timelines, (one) => one.peak))],
    ["Held at the end", formatSize(sum(ranks, (rank) => rank.atEnd))],
    ["Failures", sum(ranks, (rank) => rank.failures)],
    ["Loans", timelines.length > 0 && sum(loans, (mark) => mark.count)],
    ["Moved by spill", timelines.length > 0 && formatSize(sum(timelines, (one) => one.moved))],
  ].filter(([, value]) => value !== false);
  byId("totals").replaceChildren(...totals.map(([name, value]) => make("div", make("dt", name), make("dd", value))));
  byId("command").textContent = ranks[0].command;
  const began = `The run began at ${ranks.map((rank) => rank.began).sort()[0]}.`;
  byId("ending").textContent = isOne ? `${ranks[0].label}. ${began} ${ranks[0].ending}` : FIGURES.mixture ? "" : began;
  const warnings = new Set([
    ...(ranks.some((rank) => rank.simulated) ? ["Simulated driver"] : []),
    ...(FIGURES.mixture ? [FIGURES.mixture.replace(/^t/, "T")] : []),
    ...ranks.flatMap((rank) => rank.warnings),
  ]);
  byId("warnings").replaceChildren(...[...warnings].map((text) => make("span", text)));
  const headings = ["Process", "Peak", "At the end", "Failures", "Its run began", "Ending"];
  fillTable(byId("ranks"), headings, isOne ? [] : ranks.map((rank) => [
    rank.label, rank.timeline ? formatSize(rank.timeline.peak) : "unknown", formatSize(rank.atEnd), rank.failures,
    rank.began, rank.ending,
  ]));
}

function showTimeline(ranks) {
  const timed = ranks.filter((rank) => rank.timeline);
  byId("timeline-hint").textContent = timed.length < ranks.length
    ? `No timeline in: ${ranks.filter((rank) => !rank.timeline).map((rank) => rank.label).join("; ")}. ` +
      "A snapshot has one only under --report."
    : "Drag to zoom, and click a name to hide it. The owners' memory includes what is lent and spilled.";
  Plotly.purge(byId("timeline"));
  return timed.length > 0 && drawTimeline(byId("timeline"), timed);
}

function showFlame(ranks) {
  const nodes = flameNodes(ranks, FIGURES.frames);
  const when = ranks.length > 1 ? "each rank's own peak"
    : ranks[0].timeline ? `the peak, at ${ranks[0].timeline.peakTime.toFixed(2)} s` : "the end";
  byId("flame-title").textContent = `Holders at ${when}`;
  byId("flame-hint").textContent = nodes.length > 0
    ? "Callers are below what they call, and width is memory. Click to zoom." : "No device memory was held.";
  Plotly.purge(byId("flame"));
  return nodes.length > 0 && drawFlame(byId("flame"), nodes);
}

function showUnfreed(ranks, most) {
  const holders = ranks
    .flatMap(({ label, holders }) => holders.filter((one) => one.unfreed > 0).map((one) => ({ ...one, label })))
    .sort((first, second) => second.unfreed - first.unfreed);
  const place = ({ line, site, stack }) =>
    make("details", make("summary", line), make("pre", [site, ...stack.map((at) => FIGURES.frames[at])].join("\n")));
  fillTable(byId("unfreed"), ["Size", "Count", "Where", "Owner", "Allocated at"], holders.slice(0, most).map((one) => [
    formatSize(one.unfreed), one.count || "", ranks.length > 1 ? `${one.label}, ${one.where}` : one.where, one.owner,
    place(one),
  ]));
  byId("unfreed-hint").textContent = holders.length > 0
    ? "What was still allocated when its context or the record ended. Frameworks leave their caches to the exit."
    : "Everything was freed.";
  byId("more").hidden = holders.length <= most;
  byId("more").textContent = `Show all ${holders.length} sites`;
  byId("more").onclick = () => showUnfreed(ranks, Infinity);
}

function showReports(ranks) {
  const failed = ranks.filter((rank) => rank.report);
  byId("failures").hidden = failed.length === 0;
  byId("reports").replaceChildren(
    ...failed.map(({ label, report }) => make("pre", ranks.length > 1 ? `${label}:\n${report}` : report)));
}

// `#1` in the address chooses the second process.
async function show() {
  const chosen = /^#\d+$/.test(location.hash) && FIGURES.ranks[Number(location.hash.slice(1))];
  const ranks = chosen ? [chosen] : FIGURES.ranks;
  byId("rank").value = chosen ? location.hash : "#all";
  showSummary(ranks);
  showUnfreed(ranks, ROWS_AT_FIRST);
  showReports(ranks);
  await Promise.all([showTimeline(ranks), showFlame(ranks)]);
  document.body.dataset.shown = byId("rank").value;
}

byId("rank").append(new Option(`All ${FIGURES.ranks.length} processes`, "#all"),
                    ...FIGURES.ranks.map((rank, index) => new Option(rank.label, `#${index}`)));
byId("rank").hidden = FIGURES.ranks.length === 1;
byId("rank").onchange = () => { location.hash = byId("rank").value; };
window.onhashchange = show;
show();
