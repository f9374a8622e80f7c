// Everything reaches the page as text, never as markup.
export const element = (id: string) => document.getElementById(id)!;
export const valueOf = (id: string) => (element(id) as HTMLInputElement).value;

export function say(id: string, text: string) {
  element(id).textContent = text;
}

export function show(id: string, isShown = true) {
  element(id).hidden = !isShown;
}

export function item(text: string) {
  return Object.assign(document.createElement("li"), { textContent: text });
}

export function list(id: string, lines: string[]) {
  element(id).replaceChildren(...lines.map(item));
}

export function report(error: Error & { shortMessage?: string }) {
  say("problem", error.shortMessage ?? error.message);
}

/** Runs a form's step, one press at a time, and shows what goes wrong. */
export function onSubmit(id: string, step: () => Promise<void>) {
  const button = element(id).querySelector("button")!;
  element(id).addEventListener("submit", async (event) => {
    event.preventDefault();
    say("problem", "");
    button.disabled = true;
    await step().catch(report);
    button.disabled = false;
  });
}
