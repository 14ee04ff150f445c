// Two commits, case by case. The verdicts are made by gpukit's own Python, which worker.js runs.

import {columns, isWorse, words} from './changes.js';
import {choice, findCommit, h} from './page.js';
import {table} from './table.js';

const IDLE = ['not measured', 'skipped'];
const UNDECIDED = ['unconfirmed', 'inconclusive', 'too few samples'];
const VIEWS = [
    {key: '', title: 'Cases that ran', test: (row) => !IDLE.includes(row.verdict)},
    {key: 'worse', title: 'Worse', test: isWorse},
    {key: 'better', title: 'Better', test: (row) => row.tone === 'win'},
    {key: 'undecided', title: 'Undecided', test: (row) => UNDECIDED.includes(row.verdict)},
    {key: 'all', title: 'All cases', test: () => true},
];

export async function comparison(page) {
    const {commits} = await page.load('commits.json');
    if (!commits.length) return h('p', {}, 'There are no results yet.');
    const worker = new Worker(new URL('worker.js', import.meta.url), {type: 'module'});
    const result = h('div', {});
    const controls = h('div', {class: 'gk-controls'});
    const own = commits.filter((commit) => !commit.outside);
    const names = {
        base: page.get('base') || (own.at(-2) ?? commits[0]).id,
        head: page.get('head') || (own.at(-1) ?? commits[0]).id,
    };
    const fail = (message) => result.replaceChildren(h('p', {class: 'gk-lack', role: 'alert'}, message));
    let asked = null;
    let broken = false;

    function run() {
        let ids;
        try {
            ids = [names.base, names.head].map((name) => findCommit(commits, name).id);
        } catch (error) {
            return fail(error.message);
        }
        page.set({base: names.base, head: names.head});
        asked = ids.join();
        if (broken) return unable();
        result.replaceChildren(h('p', {role: 'status'}, 'Comparing… The first comparison takes a few seconds.'));
        worker.postMessage({data: new URL(page.settings.data, location).href, ids});
    }

    function unable() {
        broken = true;
        const command = ['gpukit compare', ...(asked?.split(',').map((id) => id.slice(0, 8)) ?? [])].join(' ');
        fail([
            'Python could not start in this browser, or the site was built without it. ',
            h('code', {}, command),
            ' gives the same verdicts.',
        ]);
    }

    function drawControls() {
        const options = commits
            .map(({id, tags, subject}) => [id, [id.slice(0, 8), ...tags, subject ?? ''].join(' ')])
            .reverse();
        const picker = (side, title) => {
            const chosen = commits.find(
                (commit) => commit.tags.includes(names[side]) || commit.id.startsWith(names[side].toLowerCase()),
            );
            return choice(title, chosen ? options : [['', ''], ...options], chosen?.id, (id) => {
                names[side] = id;
                run();
            });
        };
        const swap = () => {
            Object.assign(names, {base: names.head, head: names.base});
            const [base, head] = controls.querySelectorAll('select');
            [base.value, head.value] = [head.value, base.value];
            run();
        };
        controls.append(
            picker('base', 'Base'),
            picker('head', 'Head'),
            h('button', {class: 'gk-button', click: swap}, 'Swap'),
        );
    }

    worker.onerror = unable;
    worker.onmessage = ({data: {ids, answer}}) => {
        if (!answer) unable();
        else if (ids.join() !== asked) return;
        else if (answer.error) fail(`These cannot be compared: ${answer.error}.`);
        else result.replaceChildren(h('div', {}, shown(page, answer)));
    };
    drawControls();
    run();
    return [controls, result];
}

function shown(page, {summary, empty, notes, rows, settle}) {
    const {label, verdict, change, cause} = columns(page, rows);
    return [
        h('p', {class: 'gk-summary'}, h('strong', {}, summary)),
        empty && h('p', {class: 'gk-lack'}, `Nothing was compared: ${empty}.`),
        notes.map((note) => h('p', {class: 'gk-note'}, note)),
        table(page, {columns: [label, verdict, change, cause], rows, noun: 'case', text: words, views: VIEWS}),
        settle && [
            h('p', {}, 'To settle the undecided cases, time both commits in turns:'),
            h('p', {class: 'gk-long'}, h('code', {}, settle)),
        ],
    ];
}
