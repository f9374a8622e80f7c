import type { Signer } from "pakt-sdk";
import { type Address, createWalletClient, custom, type EIP1193Provider, type Hex } from "viem";
import { generatePrivateKey, privateKeyToAccount } from "viem/accounts";

/** Good enough for a sandbox. In production the agent holds the proposer key, and the owner uses a wallet. */
export function throwawayKey(role: string) {
  const key = (sessionStorage.getItem(role) as Hex | null) ?? generatePrivateKey();
  sessionStorage.setItem(role, key);
  return privateKeyToAccount(key);
}

export async function connectWallet(): Promise<{ address: Address; signer: Signer }> {
  const { ethereum } = window as { ethereum?: EIP1193Provider };
  if (!ethereum) {
    const signer = throwawayKey("owner");
    return { address: signer.address, signer };
  }
  const signer = createWalletClient({ transport: custom(ethereum) });
  const [address] = await signer.requestAddresses();
  return { address, signer };
}
