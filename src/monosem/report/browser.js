// Every word from the data goes into the page as a text node, and so stays text.
((root) => {
  const PAGE = 15;
  const features = JSON.parse(root.querySelector("script[type='application/json']").textContent);
  const [search, order, count, list, more] = ["input", "select", "output", "ol", "button"].map(
    (tag) => root.querySelector(tag),
  );
  let shown = PAGE;

  const add = (parent, tag, text = "") => {
    const child = parent.appendChild(document.createElement(tag));
    child.textContent = text;
    return child;
  };

  const card = (feature) => {
    const item = add(list, "li");
    add(add(item, "p"), "b", feature.name).after(` · feature ${feature.id}`);
    add(item, "p", feature.facts);
    const columns = add(item, "div");
    const chart = add(columns, "figure");
    const bars = add(chart, "div");
    const tallest = Math.max(1, ...feature.histogram);
    for (const people of feature.histogram) {
      const bar = add(bars, "span");
      bar.title = people === null ? "too few people to count" : `${people} people`;
      bar.style.height = `${(100 * people) / tallest}%`;
    }
    add(chart, "figcaption", `People by activation, from 0 to ${feature.top} or more`);
    const examples = add(columns, "ul");
    feature.examples.forEach((example) => add(examples, "li", example));
  };

  const draw = () => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = features
      .filter((f) => words.every((w) => w === `${f.id}` || f.name.toLowerCase().includes(w)))
      .sort((a, b) => b[order.value] - a[order.value]);
    list.replaceChildren();
    found.slice(0, shown).forEach(card);
    count.textContent = `${found.length} of ${features.length} features`;
    more.hidden = found.length <= shown;
  };

  search.oninput = order.onchange = () => ((shown = PAGE), draw());
  more.onclick = () => ((shown += PAGE), draw());
  draw();
})(document.currentScript.parentElement);
