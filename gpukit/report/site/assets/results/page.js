// What every view needs: elements, data, links, and its state in the address.

// Makes an element. Strings become text nodes, so nothing from a result file is ever read as HTML.
export function h(tag, attributes, ...children) {
    const element = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) {
        if (typeof value === 'function') element.addEventListener(name, value);
        else if (value || value === 0 || value === '') element.setAttribute(name, value);
    }
    element.append(...children.flat(Infinity).filter((child) => child || child === 0));
    return element;
}

export const counted = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

export const joined = (parts, separator = ' · ') =>
    parts.filter(Boolean).flatMap((part, i) => (i ? [separator, part] : part));

export const pill = (row) => h('span', {class: `gk-pill gk-${row.tone}`}, `${row.factor} ${row.verdict}`.trim());

export const field = (title, control) => h('label', {class: 'gk-field'}, h('span', {}, title), control);

// `options` are pairs of a value and its title.
export function choice(title, options, chosen, onChange) {
    const items = options.map(([value, text]) => h('option', {value, selected: value === chosen && ''}, text));
    return field(title, h('select', {change: (event) => onChange(event.target.value)}, items));
}

export class Page {
    constructor(settings) {
        this.settings = settings;
    }

    get(key) {
        return new URLSearchParams(location.search).get(key) ?? '';
    }

    // Keeps the state in the address, so that it can be shared and survives Back.
    set(values) {
        const address = new URL(location);
        for (const [key, value] of Object.entries(values)) {
            if (value) address.searchParams.set(key, value);
            else address.searchParams.delete(key);
        }
        history.replaceState(history.state, '', address);
    }

    // `missing` is the message for a file that the site does not have.
    async load(path, missing = `The site lacks its file ${path}.`) {
        // The files of one page must be of one build, so a cached one is checked first.
        const answer = await fetch(this.settings.data + path, {cache: 'no-cache'});
        if (!answer.ok)
            throw new Error(answer.status === 404 ? missing : `The server answered ${answer.status} for ${path}.`);
        return answer.json();
    }

    retitle(text) {
        const heading = document.querySelector('gk-page').parentElement.parentElement.querySelector('h1');
        document.title = document.title.replace(/^(Case|Commit)/, () => text);
        heading?.replaceChildren(text);
        heading?.classList.add('gk-title');
    }

    address(name, query = {}) {
        const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
        return `${this.settings.pages}${name}${this.settings.suffix}${search && '?'}${search}`;
    }

    link(name, query, ...children) {
        return h('a', {href: this.address(name, query)}, children);
    }

    // With `placed`, the link and a note beside it say where the case was measured.
    caseLink(row, placed) {
        const link = this.link('case', {id: row.case, machine: row.machine, on: placed && row.on}, row.label);
        return [link, placed && h('small', {}, row.on)];
    }

    // A commit without results has no page, so it links to the project's own address for commits, if there is one.
    commitLink(id, measured = true) {
        const hash = h('code', {}, id.slice(0, 8));
        if (measured) return this.link('commit', {id}, hash);
        return this.settings.commitUrl ? h('a', {href: this.settings.commitUrl + id}, hash) : hash;
    }
}

// Finds a commit by a tag, a hash, or the start of one.
export function findCommit(commits, name) {
    const tagged = commits.filter((commit) => commit.tags.includes(name));
    const found = tagged.length ? tagged : commits.filter((commit) => name && commit.id.startsWith(name.toLowerCase()));
    if (found.length === 1) return found[0];
    throw new Error(
        found.length ? `Several commits start with ${name}.` : `No commit with results is named “${name}”.`,
    );
}
