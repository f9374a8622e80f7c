// Draft, review, sign, trade, follow and disable, in the order of the page.
import { type Account, type Connection, connect, disable, type Options, type Review } from "pakt-sdk";
import { element, item, list, onSubmit, report, say, show, valueOf } from "./dom.js";
import { connectWallet, throwawayKey } from "./keys.js";

const BTC = 0;
const DEPOSIT_USD = "1000";

const options: Options = await (await fetch("/config")).json();
const proposer = throwawayKey("proposer");
let pakt: Connection;
let drafted: { account: Account; review: Review };
let active: typeof drafted;
let feed = new AbortController();

async function post(path: string, body: string) {
  const reply = await fetch(path, { method: "POST", body });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

async function verifyEnclave() {
  pakt = await connect(options);
  const { environment, quote } = pakt.enclave;
  say("enclave", `Verified in this browser: a ${environment} enclave with the measurement ${quote.mrenclave}`);
  const templates = await pakt.templates();
  element("template").replaceChildren(
    ...templates.map(({ name }) => new Option(name, name, false, name === "balanced")),
  );
  show("draft");
}

onSubmit("draft", async () => {
  show("review", false);
  const { address } = await connectWallet();
  const account = pakt.account({ owner: address, label: valueOf("label") });
  const review = await account.draft({
    template: valueOf("template"),
    depositUsd: DEPOSIT_USD,
    proposer: proposer.address,
  });
  drafted = { account, review };
  say("account", `For the account “${account.name.label}” of ${address}`);
  list("limits", review.limits);
  say("root", review.root);
  const { headline, warnings } = review.unverifiedSummary;
  list("summary", [...headline.map(({ label, text }) => `${label}: ${text}`), ...warnings]);
  show("review");
});

onSubmit("review", async () => {
  const { account, review } = drafted;
  await account.activate(review, (await connectWallet()).signer);
  active = { account, review };
  const key = await account.keyAddress();
  await post("/fund", JSON.stringify({ owner: account.name.owner, key, depositUsd: DEPOSIT_USD }));
  say("disabled", "");
  show("review", false);
  show("order");
  follow(account).catch(report);
});

onSubmit("order", async () => {
  const { account, review } = active;
  say("result", "");
  const { unverified } = await account.context({ assets: [BTC], marksOnly: true });
  const intent = account.order([
    { asset: BTC, isBuy: true, limitPx: unverified.markets[0].maxPrice, sz: valueOf("size") },
  ]);
  const decision = await account.propose(review.root, intent, proposer);
  if (decision.status !== "SIGNED_NOT_SUBMITTED") return say("result", `Refused: ${decision.reason}`);
  // The submission is the exact body to send.
  const reply = await post("/exchange", decision.submission);
  const { filled, error } = reply.response.data?.statuses[0] ?? { error: reply.response };
  say("result", filled ? `Bought ${filled.totalSz} BTC at $${filled.avgPx}` : `Signed, but the venue says: ${error}`);
});

async function follow(account: Account) {
  feed.abort();
  feed = new AbortController();
  list("feed", []);
  show("decisions");
  const onRetry = () => say("feed-state", "The host does not answer. Trying again.");
  for await (const page of pakt.decisions({ accountId: account.id, signal: feed.signal, onRetry })) {
    say("feed-state", page.restored ? "The witness's store was restored. Sign your limits again." : "");
    for (const { status, receiptId, reason } of page.decisions) {
      element("feed").prepend(item(`${status} ${receiptId} ${reason}`));
    }
  }
}

// It uses no connection, so that it works while the host is down.
onSubmit("disable", async () => {
  const { address, signer } = await connectWallet();
  const label = valueOf("label");
  const { notice } = await disable(options, { owner: address, label }, signer);
  say("disabled", `The witness has disabled “${label}”. ${notice}`);
});

await verifyEnclave().catch((error) => {
  say("enclave", "The enclave is not verified. You can still disable your agent.");
  report(error);
});
