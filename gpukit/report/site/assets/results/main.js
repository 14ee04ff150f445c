// Fills a page of results. pages.py writes the element, and its settings as attributes.

import {Page, h} from './page.js';

const VIEWS = {
    changes: ['./changes.js', 'allChanges'],
    cases: ['./lists.js', 'allCases'],
    commits: ['./lists.js', 'allCommits'],
    compare: ['./compare.js', 'comparison'],
    case: ['./case.js', 'oneCase'],
    commit: ['./commit.js', 'oneCommit'],
};

customElements.define(
    'gk-page',
    class extends HTMLElement {
        async connectedCallback() {
            const [module, name] = VIEWS[this.dataset.view];
            this.replaceChildren(h('p', {role: 'status'}, 'Loading…'));
            try {
                const view = (await import(module))[name];
                this.replaceChildren(h('div', {}, await view(new Page(this.dataset))));
            } catch (error) {
                this.replaceChildren(h('p', {class: 'gk-lack', role: 'alert'}, error.message));
            }
        }
    },
);
