// What is asked of the owner, and what came of it.

import { button, capital, el, empty, facts, fold, notice, pill, when, withCode } from "./dom.js";

const DANGEROUS = ["disable", "revoke-agent", "approve-closing-key", "export-key"];
const UNNUMBERED = { activate: "One signature", "revoke-agent": "Optional signature" };
// These stay in sight under a review, whose other keys are folded.
const LEADING_FACTS = ["Owner", "Environment"];

export function badges(environment, network) {
  const simulated = environment === "simulated";
  return [pill(simulated ? "warn" : "good", simulated ? "Simulated enclave" : "Intel SGX"), pill("", capital(network))];
}

export function notices(outcomes, ending, errors) {
  return [
    errors.map((text) => Object.assign(notice("error", text), { role: "alert" })),
    outcomes.map(({ tone, text, time_ms }) => notice(tone, text, el("time", "", when(time_ms)))),
    ending === "" && el("section", "card centred", el("h1", "", "All done"), empty("Close this tab, and go back to the terminal.")),
    ending && notice("error", ending, el("p", "", "The command has ended. You can run it again.")),
  ];
}

// One button for each wallet that the browser has.
function walletButtons(verb, className, form, choose) {
  const names = form.wallets.length > 1 ? form.wallets : form.wallets.map(() => "your wallet");
  return names.map((name, index) => button(`${verb} ${name}`, className, () => choose(index), form.busy));
}

function noWallet(form, actions) {
  const link = form.spareLink
    ? Object.assign(el("input", ""), { value: form.spareLink, readOnly: true, ariaLabel: "New link", onfocus: ({ target }) => target.select() })
    : button("Get a link for another browser", "", actions.spareLink);
  const text = "This browser has no wallet. Open a new link in a browser on this computer that has one, or install one and reload.";
  return !form.wallets.length && notice("warn", `${text} To sign without a browser, add \`--typed-data DIR\` to a command.`, link);
}

function footer(form, ...buttons) {
  const problem = form.problem && Object.assign(notice("error", form.problem), { role: "alert" });
  return el("div", "foot", problem, el("div", "actions", form.busy && el("span", "muted", "Waiting…"), buttons));
}

export function connect(form, actions) {
  const lead = "Its address becomes the owner: the only one that can set limits or disable them. Connecting signs nothing.";
  if (!form.account) {
    const buttons = walletButtons("Connect", "primary", form, actions.connect);
    return el("section", "card request", el("h1", "", "Connect your wallet"), el("p", "lead", lead), noWallet(form, actions), footer(form, buttons));
  }
  return el(
    "section",
    "card request",
    el("h1", "", "Is this the right account?"),
    el("p", "lead", "It becomes the owner, and is usually the one that holds your funds. To choose another, switch accounts in your wallet."),
    facts({ Owner: form.account }),
    footer(form, button("Use this account", "primary", actions.useAccount, form.busy)),
  );
}

export const waiting = (doing) => el("section", "card centred", empty(doing || "Preparing the next step…"));

function review(step) {
  const lines = (section) => el("ul", section.tone, section.lines.map((line) => el("li", "", withCode(line))));
  const open = (section) => el("div", "part", el("h2", "", section.heading), lines(section));
  // A review's first section is its headline, as a terminal shows it.
  const sections = step.sections.slice(step.headline ? 1 : 0);
  const { Signature: _, ...all } = step.facts;
  const some = (leading) => Object.fromEntries(Object.entries(all).filter(([name]) => LEADING_FACTS.includes(name) === leading));
  return [
    step.headline && facts(Object.fromEntries(step.headline.map((row) => [row.label, row.text])), "headline"),
    step.warnings.map((text) => notice("warn", text)),
    sections.filter((each) => !each.folded).map(open),
    sections.filter((each) => each.folded).map((each) => fold(each.heading, lines(each))),
    step.headline ? [fold("Keys and identifiers", facts(some(false))), facts(some(true))] : facts(all),
  ];
}

function card(eyebrow, step, ...foot) {
  return el("section", "card request", el("p", "eyebrow", eyebrow), el("h1", "", step.title), el("p", "lead", step.summary), review(step), foot);
}

export function signature(step, form, actions) {
  const isOther = form.account && form.account.toLowerCase() !== step.signer;
  const remedy = form.mayChangeOwner ? "Switch back to sign, or make this account the owner: nothing is saved yet." : "Switch it to the owner to sign.";
  return card(
    step.facts.Signature ? `Signature ${step.facts.Signature}` : (UNNUMBERED[step.name] ?? "Signature requested"),
    step,
    noWallet(form, actions),
    isOther &&
      notice(
        "warn",
        `Your wallet is on ${form.account}, and the owner is ${step.signer}. ${remedy}`,
        form.mayChangeOwner && button("Make this account the owner", "", actions.useAccount, form.busy),
      ),
    footer(
      form,
      button("Not now", "", () => actions.decline(step), form.busy),
      walletButtons("Sign with", DANGEROUS.includes(step.name) ? "danger" : "primary", form, (index) => actions.sign(step, index)),
    ),
  );
}

export function unlock(step, form, actions) {
  const input = Object.assign(el("input", ""), { type: "password", autocomplete: "off", disabled: form.busy });
  const submit = () => actions.unlock(step, input.value);
  input.onkeydown = ({ key }) => key === "Enter" && submit();
  return card(
    "No further signature",
    step,
    el("label", "", "The backup's passphrase", input, el("span", "muted", "It goes only to the pakt command on this computer.")),
    footer(form, button("Not now", "", () => actions.decline(step), form.busy), button("Close them", "danger", submit, form.busy)),
  );
}
