// Addresses within the console: `#/PAGE/NAME?QUERY`.

export function href(page, name = "", query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${page}${name && `/${inPath(name)}`}${given && `?${given}`}`;
}

export const inPath = (name) => name.split("/").map(encodeURIComponent).join("/");

export function currentRoute() {
  const [, page, name, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)/s);
  return {
    page: page || "fleet",
    name: new URLSearchParams(`name=${name}`).get("name"),
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}
