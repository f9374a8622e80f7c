// The SDK against a real API, host, enclave and witness.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createWalletClient, custom, recoverAddress } from "viem";
import { connect, disable, intentFromJson } from "../dist/index.js";
import { all, atVenue, caughtUp, fault, lyingApi, newKey, trader } from "./sandbox.js";

const ids = (decisions) => decisions.map(({ receiptId }) => receiptId);

test("an order fills, a larger one is refused, and both are on the feed and in the chain", async () => {
  const { pakt, account, review, activated, proposer, owner, order, buy } = await trader();
  assert.equal((await account.check(review.root, order("0.001"))).status, "ALLOWED_NOT_SIGNED");
  const intent = order("0.001");
  const signed = await account.propose(review.root, intent, proposer);
  assert.equal(await recoverAddress({ hash: signed.digest, signature: signed.signature }), await account.keyAddress());
  assert.equal((await atVenue("/exchange", signed.submission)).response.data.statuses[0].filled.totalSz, "0.001");
  assert.deepEqual(await account.propose(review.root, intent, proposer), signed);

  const before = await caughtUp(pakt.decisions({ accountId: account.id }));
  const refused = await buy("0.01");
  assert.deepEqual([refused.status, refused.violations[0].kind], ["REFUSED_NOT_SIGNED", "trade_size_cap"]);
  const after = await caughtUp(pakt.decisions({ accountId: account.id, cursor: before.cursor }));
  assert.deepEqual([ids(before.decisions), ids(after.decisions)], [ids([activated, signed]), ids([refused])]);
  assert.deepEqual(after.decisions[0].account, account.name);
  assert.deepEqual(await all(account.receipts()), [refused, signed, activated]);

  const context = await account.context();
  assert.deepEqual(
    [context.limits, context.proposer, context.venueAccount],
    [review.limits, proposer.address, owner.address],
  );
  const listed = (await all(pakt.accounts())).find((each) => each.account.id === account.id);
  assert.deepEqual(
    [listed.state, listed.root, listed.expiresMs, listed.sequence],
    ["ACTIVE", review.root, Infinity, 3],
  );
});

test("every template activates, through a viem wallet client too, and so does an edited draft", async () => {
  const { pakt, account, owner, review } = await trader();
  const wallet = createWalletClient({ account: owner, transport: custom({ request: assert.fail }) });
  for (const { name } of await pakt.templates()) {
    const next = await account.draft({ template: name, depositUsd: 1000, proposer: null, replaces: review.draft });
    assert.ok(next.limits.includes("WARNING: no proposer, so the host can trade too"));
    assert.equal((await account.activate(next, wallet)).paktRoot, next.root);
  }
  const [eth] = await all(pakt.markets("ETH"));
  const constraints = [
    ...review.draft.constraints,
    { kind: "trade_size_cap", max_usd_micro: 25e6, scope: eth.asset_ref },
  ];
  const edited = await account.draft({ draft: { ...review.draft, constraints }, proposer: null });
  await account.activate(edited, owner);
  assert.ok((await account.context()).limits.includes("Trade size cap in asset 1: max $25"));
});

test("an action in the venue's JSON and an intent in protobuf's are decided", async () => {
  const { account, review, proposer } = await trader();
  const action = { type: "updateLeverage", asset: 0, isCross: true, leverage: 2 };
  const timing = { nonce: Date.now() + 1000, expiresAfterMs: Date.now() + 15_000 };
  const intent = account.action(action, timing);
  assert.deepEqual(intentFromJson({ hyperliquidAction: { actionJson: JSON.stringify(action), ...timing } }), intent);
  assert.equal((await account.propose(review.root, intent, proposer)).status, "REFUSED_NOT_SIGNED");
});

test("a proposal whose answer was lost is sent again, and decided once", async () => {
  const { lies, account, buy } = await trader();
  lies.ProposeExecution = async (_, ask) => {
    delete lies.ProposeExecution;
    await ask();
    throw new TypeError("fetch failed");
  };
  assert.equal((await buy("0.001")).sequence, 2);
  assert.equal((await account.head()).sequence, 2);
});

test("the feed waits out an outage, wakes for a decision, and ends when told", async () => {
  const { pakt, lies, account, buy } = await trader();
  const stop = new AbortController();
  const outages = [];
  const pages = pakt.decisions({
    accountId: account.id,
    fromNow: true,
    signal: stop.signal,
    onRetry: (each) => outages.push(each.code),
  });
  assert.deepEqual((await pages.next()).value.decisions, []);
  lies.ListDecisions = () => delete lies.ListDecisions && new Response("<h1>Bad gateway</h1>", { status: 502 });
  const waiting = pages.next();
  const decision = await buy("0.01");
  assert.deepEqual([ids((await waiting).value.decisions), outages], [ids([decision]), ["unavailable"]]);
  const last = pages.next();
  stop.abort();
  assert.equal((await last).done, true);
});

test("a disable goes to the witness without the token, and its mark is shown at the next connection", async () => {
  const { options, calls, account, owner, buy } = await trader({ token: "secret" });
  assert.equal((await disable(options, account.name, owner)).markKept, true);
  await assert.rejects(buy("0.001"), { code: "pakt_not_active" });
  await assert.rejects(account.context(), { code: "pakt_not_active" });
  await connect(options);
  const atWitness = calls.filter(({ route }) => route.startsWith("witness/"));
  assert.deepEqual(
    atWitness.map(({ route, request, headers }) => [route, Boolean(request.marks), headers.Authorization]),
    [
      ["witness/DisableAccount", false, undefined],
      ["witness/GetStatus", true, undefined],
    ],
  );
});

test("a disable goes through the host if the witness is out of reach, and outlives a broken storage", async () => {
  const broken = () => Promise.reject(new Error("the disk is full"));
  const storage = { getItem: broken, setItem: broken };
  const { lies, account, owner } = await trader({ storage });
  lies["witness/DisableAccount"] = () => fault(503, "unavailable", "wait");
  assert.equal((await account.disable(owner)).markKept, false);
  assert.equal((await account.head()).active, false);
});

test("in Node, marks are kept in a file by default", async () => {
  const { options, calls, account, owner } = await trader({ storage: undefined });
  await account.disable(owner);
  assert.ok(readdirSync(join(process.env.XDG_STATE_HOME, "pakt")).some((name) => name.startsWith("pakt-marks-1-")));
  await connect(options);
  assert.ok(calls.at(-2).request.marks.length);
});

test("a user's credential covers that account alone", async () => {
  const url = process.env.PAKT_GUARDED_API_URL;
  const { pakt, account, review, order, proposer } = await trader({ url, token: process.env.PAKT_TOKEN });
  const as = async (token) => connect(lyingApi({ url, token }).options);
  const user = await as(await account.issueCredential());
  assert.deepEqual(
    (await all(user.accounts())).map((each) => each.account.id),
    [account.id],
  );
  assert.ok((await all(pakt.accounts())).length > 1);
  const reader = (await as(await account.issueCredential({ readOnly: true }))).account(account.name);
  assert.equal((await reader.context()).root, review.root);
  await assert.rejects(reader.propose(review.root, order("0.001"), proposer), { code: "permission_denied" });
  await assert.rejects(all((await as(undefined)).accounts()), { code: "unauthenticated" });
});

test("a caller's slips are named", async () => {
  const { pakt, options, account, review, owner } = await trader();
  await assert.rejects(connect({ ...options, url: "http://api.example" }), /must be https/);
  await assert.rejects(connect({ ...options, pins: { ...options.pins, mrenclave: [] } }), /mrenclave must list/);
  assert.throws(() => pakt.account({ owner: "0x12" }), /owner must be an address/);
  assert.throws(() => pakt.account({ owner: owner.address, label: "é".repeat(33) }), /64 bytes/);
  assert.throws(() => account.order([{ asset: 0, is_buy: true, limitPx: "1", sz: "1" }]), /isBuy must be a boolean/);
  await assert.rejects(account.activate({ draft: review.draft }, owner), /proposer must be an address/);
  await assert.rejects(account.activate(review, newKey()), /not signed by the owner/);
  await assert.rejects(
    pakt.account({ owner: owner.address, label: "ts/2" }).activate(review, owner),
    /names other keys/,
  );
  await assert.rejects(account.draft({ template: "usdt-gateway", proposer: null }), /needs a wallet account/);
  const ahead = await connect({ ...options, clock: () => Date.now() + 60_000 });
  await assert.rejects(ahead.account(account.name).activate(review, owner), { code: "clock_skew" });
});
