// Building blocks of the views. Every string becomes a text node: nothing here parses HTML.

export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

export function button(label, className, onclick, disabled = false) {
  return Object.assign(el("button", className, label), { type: "button", onclick, disabled });
}

// One button for each of `choices`, which maps values to labels.
export function choice(name, choices, chosen, choose) {
  const option = ([value, label]) => Object.assign(button(label, "", () => choose(value)), { ariaPressed: String(value === chosen) });
  return Object.assign(el("div", "choice", Object.entries(choices).map(option)), { role: "group", ariaLabel: name });
}

// Sets commands, addresses, keys and hashes apart, in full.
export const withCode = (text) =>
  text.split(/(`[^`]+`|(?:0x)?[0-9a-fA-F]{40,}|\b(?:bc|tb|bcrt)1[0-9a-z]{30,})/).map((part, at) => (at % 2 ? el("code", "", part.replaceAll("`", "")) : part));

// A message that was written for a terminal, as a sentence with local times.
const sentence = (text) => capital(text).replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, when).replace(/(?<![.…])$/, ".");

export const notice = (tone, text, ...more) => el("div", `notice ${tone}`, el("p", "", withCode(sentence(text))), more);
export const pill = (tone, text) => el("span", `pill ${tone}`, text);
export const empty = (text) => el("p", "empty", text);
export const fold = (label, ...children) => el("details", "fold", el("summary", "", label), children);
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const when = (ms) => new Date(ms).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const day = (ms) => new Date(ms).toLocaleDateString(undefined, { dateStyle: "medium" });
export const price = (text) => Number(text).toLocaleString("en-US", { maximumSignificantDigits: 6 });
export const usd = (text, signDisplay = "auto") =>
  Number(text).toLocaleString("en-US", { style: "currency", currency: "USD", signDisplay });

export function facts(entries, className = "") {
  const fact = ([name, text]) => el("div", "", el("dt", "", name), el("dd", "", typeof text === "string" ? withCode(text) : text));
  return el("dl", className, Object.entries(entries).map(fact));
}

// Says how old a reading is. `tickAges` fills it in, so that time passing redraws nothing else.
export function age(name) {
  const node = el("span", "age");
  node.dataset.of = name;
  return node;
}

export function tickAges(timeOf, nowMs) {
  for (const node of document.querySelectorAll(".age")) {
    const timeMs = timeOf(node.dataset.of);
    const text = timeMs ? `${span(nowMs - timeMs)} ago` : "";
    if (node.textContent !== text) node.textContent = text;
  }
}

function span(ms) {
  const secs = Math.max(0, Math.floor(ms / 1000));
  if (secs < 120) return `${secs} s`;
  if (secs < 7200) return `${Math.floor(secs / 60)} min`;
  return secs < 172800 ? `${Math.floor(secs / 3600)} h` : `${Math.floor(secs / 86400)} days`;
}

// A feed is {name, source, data, error, old}.
export function freshness(feed, read = "read") {
  return feed.data && el("span", feed.old ? "pill warn" : "muted", feed.old ? `Out of date: ${read} ` : `${capital(read)} `, age(feed.name));
}

export function trouble(feed) {
  return feed.error && el("details", "notice warn", el("summary", "", `${feed.source} cannot be read just now.`), el("p", "", withCode(sentence(feed.error))));
}

export function panel(title, feed, body) {
  return el(
    "section",
    "card",
    el("div", "split heading", el("h2", "", title), freshness(feed)),
    trouble(feed),
    feed.data ? el("div", feed.old ? "old" : "", body(feed.data)) : !feed.error && empty("Loading…"),
  );
}
