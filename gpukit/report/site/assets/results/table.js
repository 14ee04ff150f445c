// A table that can be sorted and filtered. On a narrow screen, its style turns each row into a card.

import {choice, counted, field, h} from './page.js';

const PAGE = 100;
const collator = new Intl.Collator('en', {numeric: true});

// A column has a `key`, a `title`, a `cell` and, if it can be sorted, an `order`. A view has a `key`, a `title` and a
// `test` of rows; the first is the default. `text` gives the words by which a row is found. Without it, there is no filter.
export function table(page, {columns, rows, noun, text, views = []}) {
    const state = Object.fromEntries(['find', 'show', 'sort'].map((key) => [key, text ? page.get(key) : '']));
    const body = h('tbody', {});
    const status = h('p', {class: 'gk-note', role: 'status'});
    const more = h('button', {class: 'gk-button', click: () => extend().querySelector('a')?.focus()}, 'Show more');
    let chosen = [];

    function extend() {
        const added = chosen.slice(body.rows.length, body.rows.length + PAGE).map((row) =>
            h(
                'tr',
                {role: 'row'},
                columns.map((column) => h('td', {class: `gk-cell-${column.key}`, role: 'cell'}, column.cell(row))),
            ),
        );
        body.append(...added);
        more.hidden = body.rows.length === chosen.length;
        return added[0];
    }

    function update(changed) {
        Object.assign(state, changed);
        if (text) page.set(changed);
        const words = state.find.toLowerCase().split(/\s+/).filter(Boolean);
        const view = views.find((own) => own.key === state.show) ?? views[0];
        const has = (row) => ((own) => words.every((word) => own.includes(word)))(text(row).toLowerCase());
        chosen = rows.filter((row) => (!view || view.test(row)) && (!words.length || has(row)));
        const sign = state.sort.startsWith('-') ? -1 : 1;
        const sorted = columns.find((column) => column.order && column.key === state.sort.replace(/^-/, ''));
        if (sorted) chosen.sort((a, b) => ordering(sorted.order(a), sorted.order(b), sign));
        columns.forEach((column, i) => {
            headings[i].ariaSort = column === sorted ? (sign < 0 ? 'descending' : 'ascending') : null;
        });
        const all = counted(rows.length, noun);
        status.textContent = chosen.length === rows.length ? all : `${chosen.length.toLocaleString('en')} of ${all}`;
        body.replaceChildren();
        extend();
    }

    const headings = columns.map(({key, title, order}) =>
        h(
            'th',
            {scope: 'col', class: `gk-cell-${key}`, role: 'columnheader'},
            order
                ? h('button', {click: () => update({sort: state.sort === key ? `-${key}` : key})}, title)
                : h('span', {}, title),
        ),
    );
    const input = (event) => update({find: event.target.value});
    const options = views.map((view) => [
        view.key,
        `${view.title} (${rows.filter(view.test).length.toLocaleString('en')})`,
    ]);
    const controls =
        text &&
        h(
            'div',
            {class: 'gk-controls'},
            field('Filter', h('input', {type: 'search', value: state.find, input})),
            views.length > 1 && choice('Show', options, state.show, (show) => update({show})),
        );
    update({});
    const head = h('thead', {}, h('tr', {role: 'row'}, headings));
    return h('div', {}, controls, text && status, h('table', {class: 'gk-table', role: 'table'}, head, body), more);
}

// Rows without a value come last in both directions.
function ordering(a, b, sign) {
    if (a == null || b == null) return (a == null) - (b == null);
    return sign * (typeof a === 'string' ? collator.compare(a, b) : a - b);
}
