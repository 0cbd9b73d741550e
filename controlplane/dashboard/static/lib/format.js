// Numbers and times as people read them. Times are in the browser's zone.
import { now } from "./api.js";

export const GiB = 2 ** 30;
/** Stands for a figure that is not known. */
export const none = "–";

/** @param {number} n @param {number} [decimals] */
export const number = (n, decimals = 0) => n.toLocaleString("en-US", { maximumFractionDigits: decimals });

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n @param {number} [decimals] */
export function bytes(n, decimals = 1) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let i = 0;
  for (; Math.abs(n) >= 1023.95 && i < units.length - 1; i++) n /= 1024;
  return `${number(n, i ? decimals : 0)} ${units[i]}`;
}

/** A change in bytes, with its sign. @param {number} n */
export const change = (n) => `${n < 0 ? "−" : n > 0 ? "+" : ""}${bytes(Math.abs(n))}`;

/** @param {number} perSecond */
export const rate = (perSecond) => (Math.abs(perSecond) < 1 ? "0 B/s" : `${perSecond < 0 ? "−" : ""}${bytes(Math.abs(perSecond))}/s`);

/** Rounds down, so that 100% means full. @param {number} share from 0 to 100 */
export const percent = (share) => `${Math.floor(share)}%`;

/** @param {number} usd @param {number} [beside] the largest amount that it is compared with */
export function money(usd, beside = usd) {
  const decimals = Math.abs(beside) >= 1000 ? 0 : 2;
  const text = Math.abs(usd).toLocaleString("en-US", { style: "currency", currency: "USD", minimumFractionDigits: decimals, maximumFractionDigits: decimals });
  return usd < 0 && /[1-9]/.test(text) ? `−${text}` : text;
}

/** A rough length of time. @param {number} s */
export function duration(s) {
  if (s < 59.5) return `${Math.round(s)} s`;
  if (s < 3570) return `${Math.round(s / 60)} min`;
  if (s < 48 * 3600) return `${number(s / 3600, s < 36000 ? 1 : 0)} h`;
  return s < 365 * 86400 ? `${Math.round(s / 86400)} days` : "over a year";
}

/** The time that some work took. @param {number} s */
export const took = (s) => (s < 1 ? `${Math.round(s * 1000)} ms` : s < 100 ? `${s.toFixed(1)} s` : duration(s));

/** @param {string} time */
export const unix = (time) => Date.parse(time) / 1000;

/** @param {number} t Unix seconds */
export const ago = (t) => (now() - t < 2 ? "just now" : `${duration(now() - t)} ago`);

const dayFormat = new Intl.DateTimeFormat("en-US", { month: "short", day: "numeric" });
const clockFormat = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

/** @param {number} t Unix seconds */
export const day = (t) => dayFormat.format(t * 1000);
/** @param {number} t Unix seconds */
export const clock = (t) => clockFormat.format(t * 1000);
/** @param {number} t Unix seconds */
export const moment = (t) => `${day(t)}, ${clock(t)}`;

/** Gives a message of the server or an agent its capital and full stop, unless it starts with a name. @param {string} text */
export const sentence = (text) => text.replace(/^[a-z]+(?=[ ,])/, (w) => (w === "agentctl" ? w : w[0].toUpperCase() + w.slice(1))).replace(/[^.!?]$/, "$&.");
