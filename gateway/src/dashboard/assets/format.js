// Numbers and times in short words.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const count = (number) => compact.format(number);

export const plural = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function dollars(amount) {
  const digits = amount > 0 && amount < 0.01 ? 4 : 2;
  return `$${amount.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

/** A cost of which a part may be unknown. */
export const atLeast = (amount, isPartial) => `${isPartial ? "at least " : ""}${dollars(amount)}`;

/** What a task has cost, which must be known in part. */
export const cost = (spent) => atLeast(spent.costUsd, spent.isPartial || spent.estimatedUsd !== undefined);

export function duration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

/** `now` is the gateway's, because a browser's clock may be wrong. */
export const ago = (time, now) => (now - time < 10_000 ? "just now" : `${duration(now - time)} ago`);

export const bytes = (size) => (size < 1000 ? `${size} B` : `${count(size)}B`);

/** A day as the ledger counts them: since 1970, in UTC. */
export const day = (number) =>
  new Date(number * 86_400_000).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });
