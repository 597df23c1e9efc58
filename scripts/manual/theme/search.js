// Finds the sections that hold every word of the query. Words match as typed, since people look for `--always` and
// `checkrein:git`, which MkDocs' own search reads as operators.
const SHOWN = 30;
const input = document.querySelector("input[type=search]");
const { docs } = await (await fetch("search/search_index.json")).json();
const pageTitles = new Map(docs.map(({ location, title }) => [location, title]));
// An entry without a fragment is a whole page, whose text its sections repeat.
const sections = docs
  .filter(({ location }) => location.includes("#"))
  .map(({ location, title, text }) => {
    const page = pageTitles.get(location.split("#")[0]);
    return { location, text, title: page === title ? title : `${page} › ${title}` };
  });

function score({ title, text }, words) {
  const count = (where, word) => where.toLowerCase().split(word).length - 1;
  const scores = words.map((word) => 5 * count(title, word) + Math.log2(1 + count(text, word)));
  return scores.includes(0) ? 0 : scores.reduce((sum, one) => sum + one, 0);
}

function result({ location, title, text }, word) {
  const [item, link, excerpt] = ["li", "a", "p"].map((tag) => document.createElement(tag));
  const start = text.lastIndexOf(" ", text.toLowerCase().indexOf(word) - 60) + 1;
  Object.assign(link, { href: `./${location}`, textContent: title });
  excerpt.textContent = `${start ? "… " : ""}${text.slice(start, start + 220)}${text.length > start + 220 ? " …" : ""}`;
  item.append(link, excerpt);
  return item;
}

function search() {
  const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
  const found = sections
    .map((section) => ({ ...section, score: score(section, words) }))
    .filter((section) => section.score)
    .sort((a, b) => b.score - a.score);
  const more = found.length > SHOWN ? ` These are the best ${SHOWN}.` : "";
  document.querySelector("#search-status").textContent = words.length
    ? `Sections with all of these words: ${found.length}.${more}`
    : "Type a word in the search box.";
  document.querySelector("#search-results").replaceChildren(...found.slice(0, SHOWN).map((one) => result(one, words[0])));
}

input.value = new URLSearchParams(location.search).get("q") ?? input.value;
input.addEventListener("input", search);
search();
