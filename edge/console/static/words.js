// The reader's language, and numbers and times in it. A value that is unknown is a dash, and never zero.

export const UNKNOWN = "—";
const LOCALES = { en: "en-GB", zh: "zh-CN" };
const STORAGE_KEY = "language";
const DAY_MS = 86_400_000;
const SPANS_S = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];

const load = async (name) => [name, await (await fetch(`static/words/${name}.json`)).json()];
// Both at once, so that the switch works also while the daemon is gone.
const books = Object.fromEntries(await Promise.all(Object.keys(LOCALES).map(load)));

let language = firstChoice();

function firstChoice() {
  let saved = null;
  try {
    saved = localStorage.getItem(STORAGE_KEY);
  } catch {
    // The browser allows no storage.
  }
  const wishes = [saved, ...navigator.languages.map((tag) => tag.split("-")[0])];
  return wishes.find((name) => Object.hasOwn(LOCALES, name)) ?? "en";
}

export function switchLanguage() {
  language = language === "en" ? "zh" : "en";
  try {
    localStorage.setItem(STORAGE_KEY, language);
  } catch {
    // Then the choice lasts only for this visit.
  }
}

export const locale = () => LOCALES[language];

/** As `say("page.in", { span })`. Values are put in once, so braces in them stay braces. */
export function say(key, values = {}) {
  const [group, name] = key.split(".");
  const words = books[language][group]?.[name] ?? name;
  return words.replace(/\{(\w+)\}/g, (_, field) => values[field] ?? UNKNOWN);
}

export function number(value, digits = 0, unit = "") {
  if (!Number.isFinite(value)) return UNKNOWN;
  const size = Math.abs(value).toFixed(digits);
  return `${value < 0 && Number(size) ? "−" : ""}${size}${unit && `\u00a0${unit}`}`;
}

export const power = (kw) => number(kw, 1, "kW");

export function duration(seconds) {
  if (!Number.isFinite(seconds)) return UNKNOWN;
  const [unit, size_s] = SPANS_S.find(([, size_s]) => seconds >= 2 * size_s) ?? ["second", 1];
  return say(`unit.${unit}`, { n: Math.floor(seconds / size_s) });
}

/** In the browser's time zone, with the date unless it is that of `now_ms`. */
export function moment(at_ms, now_ms = at_ms) {
  const at = new Date(at_ms);
  if (Number.isNaN(at.getTime())) return UNKNOWN;
  if (at.toDateString() === new Date(now_ms).toDateString()) return at.toLocaleTimeString(locale());
  const year = Math.abs(at_ms - now_ms) > 180 * DAY_MS ? "numeric" : undefined;
  return at.toLocaleString(locale(), {
    year,
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
  });
}
