// The owner's browser wallet: EIP-1193, found through EIP-6963 or as window.ethereum.

const announced = new Map();
window.addEventListener("eip6963:announceProvider", ({ detail }) => {
  announced.set(detail.info.uuid, { name: String(detail.info.name), provider: detail.provider });
});
window.dispatchEvent(new Event("eip6963:requestProvider"));

export function wallets() {
  if (announced.size) return [...announced.values()];
  return window.ethereum ? [{ name: "your wallet", provider: window.ethereum }] : [];
}

export async function accounts(provider) {
  const addresses = await provider.request({ method: "eth_requestAccounts" });
  if (!addresses.length) throw new Error("The wallet shared no account.");
  return addresses;
}

// `prepare` takes the wallet's chain id, and gives the typed data.
export async function sign(provider, signer, prepare) {
  const addresses = await accounts(provider);
  const address = addresses.find((each) => each.toLowerCase() === signer);
  if (!address) throw new Error(`The wallet is on ${addresses[0]}. Switch it to the owner, ${signer}.`);
  const typedData = await prepare(Number(await provider.request({ method: "eth_chainId" })));
  return provider.request({ method: "eth_signTypedData_v4", params: [address, JSON.stringify(typedData)] });
}

export function explain(error) {
  return error?.code === 4001 ? "You rejected the request in your wallet." : String(error?.message ?? error);
}
