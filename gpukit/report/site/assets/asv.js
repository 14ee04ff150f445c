// What gpukit adds to asv's page. Each addition stands alone, so that one which no longer fits costs only itself.
'use strict';

(() => {
    const changes = document.currentScript.dataset.changes;
    const attempt =
        (addition) =>
        (...args) => {
            try {
                addition(...args);
            } catch (error) {
                console.warn('An addition of gpukit does not fit this release of asv:', error);
            }
        };

    // It is dark if the visitor chose that in the manual, or else if the system is.
    function followTheme() {
        let scheme;
        try {
            scheme = JSON.parse(localStorage.getItem(`${new URL('..', location).pathname}.__palette`)).color.scheme;
        } catch {
            scheme = matchMedia('(prefers-color-scheme: dark)').matches ? 'slate' : 'default';
        }
        document.documentElement.classList.toggle('dark', scheme === 'slate');
    }

    function explainRegressions() {
        const link = $('<a>').text('the list of changes').attr('href', `${changes}?show=standing`);
        $('#regressions-body').before(
            $('<p class="gk-note">').append(
                'These are the standing regressions in ',
                link,
                ', which gives their causes. It also has the cases that fail or no longer run, since those have no factor.',
            ),
        );
    }

    // An old bookmark leads to the grid.
    function leaveUnknownBenchmarks(index) {
        const known = new Set(['', 'summarylist', 'regressions', ...Object.keys(index.benchmarks)]);
        const check = attempt(() => {
            if (!known.has($.asv.parse_hash_string(location.hash).location[0])) history.replaceState(null, '', '#/');
        });
        check();
        addEventListener('hashchange', check);
    }

    // asv asks for a benchmark's graph under every setting, and draws a load that a later one has overtaken.
    function loadOnlyWhatIsWanted(index) {
        const load = $.asv.load_graph_data;
        const absent = new Set(
            Object.values(index.benchmarks).flatMap(({name, series, settings}) =>
                [
                    ...index.graph_param_list.filter((_, i) => !settings.includes(i)),
                    ...(series ? [{summary: ''}] : []),
                ].map((setting) => $.asv.graph_to_path(name, setting)),
            ),
        );
        let views = 0;
        addEventListener('hashchange', () => views++);
        $.asv.load_graph_data = (path) => {
            const [view, isGraph] = [views, $('#graph-display').is(':visible')];
            const loading = absent.has(path) ? $.when([]) : load(path);
            return loading.then((data) => (isGraph && view !== views ? $.Deferred() : data));
        };
    }

    // A tile draws only lines, so one with a single result would be empty.
    function drawLonePoints() {
        const load = $.asv.load_graph_data;
        $.asv.load_graph_data = (path) =>
            load(path).then((data) =>
                path.startsWith('graphs/summary/') && data.length === 1
                    ? [[data[0][0] - 1, data[0][1]], ...data]
                    : data,
            );
    }

    // Each time has so many series that their tiles would bury it. They are listed beside every graph.
    function hideSeries(index) {
        const names = Object.values(index.benchmarks)
            .filter((entry) => entry.series)
            .map((entry) => entry.name);
        const rules = names.map((name) => `.benchmark-container[href="#${CSS.escape(name)}"] {display: none}`);
        $('<style>').text(rules.join('\n')).appendTo('head');
    }

    // asv turns a scale on when the address names it, but never off. Only a new start does that.
    function followAddress() {
        const buttons = {
            '#log-scale.active': 'y-axis-scale=log',
            '#zoom-y-axis.active': 'y-axis-scale=zoom',
            '#even-spacing.active': 'x-axis-scale=even',
            '#date-scale.active': 'x-axis-scale=date',
            '#show-legend:not(.active)': 'show-legend=false',
        };
        const isStale = ([button, setting]) => $(button).is(':visible') && !location.hash.includes(setting);
        addEventListener('hashchange', () =>
            setTimeout(() => Object.entries(buttons).some(isStale) && location.reload()),
        );
    }

    function addFilter() {
        const body = $('#summarylist-body');
        const input = $(
            '<input type="search" class="form-control gk-filter" placeholder="Filter" aria-label="Filter">',
        );
        const filter = () => {
            const words = input.val().toLowerCase().split(/\s+/);
            for (const row of body.find('tbody tr')) {
                row.hidden = !words.every((word) => row.cells[0].textContent.toLowerCase().includes(word));
            }
        };
        body.prepend(input.on('input', filter));
        new MutationObserver(filter).observe(body[0], {childList: true});
    }

    // asv's buttons, headings and groups are no controls, so the keyboard passes over them.
    function admitKeyboard() {
        const controls = 'a[role=button], th[data-sort], label.nav-header';
        new MutationObserver(() => $(controls).not('[tabindex]').attr('tabindex', 0)).observe(document.body, {
            childList: true,
            subtree: true,
        });
        $(document).on('keydown', controls, (event) => {
            if (event.key !== 'Enter' && event.key !== ' ') return;
            event.preventDefault();
            event.target.click();
        });
    }

    attempt(followTheme)();
    attempt(() =>
        $.ajaxPrefilter((options, _, request) => {
            if (!options.url.startsWith('index.json')) return;
            // These run before asv's own handler of the index, so before it shows anything.
            const additions = [
                explainRegressions,
                leaveUnknownBenchmarks,
                drawLonePoints,
                loadOnlyWhatIsWanted, // last of the two, so that asv draws in the same task in which it has checked
                hideSeries,
                followAddress,
                addFilter,
                admitKeyboard,
            ];
            request.done(additions.map(attempt));
        }),
    )();
})();
