// What has been typed into a form and not saved. It outlives the page's updates.
//
// A field counts as changed only against the value that it showed when typing in it began, so a value that someone
// else saves meanwhile is never sent back as the old one. `etag` dates from the first change.

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const meaning = ({ path, parse }, typed) => (path === "labels" ? parse(typed).sort() : parse(typed));

export class Draft {
  #entries = new Map(); // by path: {began, typed}
  faults = []; // as `faultsOf` gives them
  tests = new Map(); // the results of source tests, by what was tested

  constructor(fields) {
    this.fields = fields;
  }

  /** Takes the stored stream or streamer. A field with no change of its own shows what is stored. */
  follow(entity) {
    this.entity = entity;
    for (const field of this.fields) {
      const [entry, stored] = [this.#entries.get(field.path), this.#stored(field)];
      if (!entry || same(entry.began, stored)) continue;
      if (same(meaning(field, entry.typed), meaning(field, stored))) entry.began = stored;
      else if (!this.isChanged(field)) this.#entries.delete(field.path);
    }
    if (!this.changed.length) this.etag = entity.etag;
  }

  typed = (field) => this.#entries.get(field.path)?.typed ?? this.#stored(field);

  value(path) {
    const field = this.#field(path);
    return field.parse(this.typed(field));
  }

  type(field, typed) {
    this.#entries.set(field.path, { began: this.#stored(field), ...this.#entries.get(field.path), typed });
    this.faults = this.faults.filter((fault) => fault.path !== field.path);
  }

  isChanged(field) {
    const entry = this.#entries.get(field.path);
    return Boolean(entry) && !same(meaning(field, entry.typed), meaning(field, entry.began));
  }

  /** False for a field within a switch that is off. */
  applies({ path }) {
    const group = path.includes(".") && this.#field(path.split(".")[0]);
    return !group || this.typed(group);
  }

  get changed() {
    return this.fields.filter((field) => this.applies(field) && this.isChanged(field));
  }

  /** The changes, as a part of an edit's body. Labels go as additions and removals, which leave others' alone. */
  changes() {
    const changes = { settings: {} };
    for (const { path, parse } of this.changed) {
      const { began, typed } = this.#entries.get(path);
      const [old, now] = [parse(began), parse(typed)];
      if (path === "labels") {
        changes.add_labels = now.filter((label) => !old.includes(label));
        changes.remove_labels = old.filter((label) => !now.includes(label));
      } else if (path === "name") changes.name = now;
      else changes.settings[path] = now;
    }
    return changes;
  }

  #field = (path) => this.fields.find((field) => field.path === path);
  #stored = ({ path, shown }) => shown(path.split(".").reduce((holder, key) => holder?.[key], this.entity));
}
