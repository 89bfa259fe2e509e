use fastrand::Rng;
use sluice_model::Value;

use crate::testing::{View, pick, random_row, table};

/// New rows of these come after the old ones, so even the rounding of doubles must agree.
const IN_ORDER: [&str; 5] = [
    "SELECT * FROM a",
    "SELECT s, i, n * 2 AS n, x, m, d FROM a WHERE n > -500",
    "SELECT s, e AS i, n, x, m, d FROM a LATERAL VIEW explode(array(i, 7)) t AS e",
    "SELECT * FROM a WHERE n > (SELECT min(n) FROM b)",
    "SELECT DISTINCT s, i, n, x, m, d FROM a",
];

const JOINS: [&str; 6] = ["INNER", "LEFT", "RIGHT", "FULL", "LEFT SEMI", "LEFT ANTI"];

const CALLS: &str = "count(*);count(s);count(DISTINCT s);count(DISTINCT i, d);count_if(n > 0);sum(n);sum(m);\
    sum(DISTINCT i);try_sum(i);avg(n);avg(m);try_avg(i);min(s);max(d);min(x);max(m);bool_and(n > -900);bool_or(i = 2);\
    bit_and(i);bit_or(n);bit_xor(n);regr_count(i, n);regr_avgx(i, n);regr_avgy(i, n);sum(n) FILTER (WHERE i > 1);\
    count(DISTINCT i) FILTER (WHERE n > 0);median(n)";

const ROUNDED_CALLS: &str = "sum(x);avg(x);variance(x);var_pop(n);stddev(x);stddev_pop(m);skewness(x);kurtosis(x)";

fn random_query(rng: &mut Rng) -> String {
    let mut calls: Vec<_> = CALLS.split(';').collect();
    let source = match rng.u8(..6) {
        0 => "SELECT * FROM a UNION ALL SELECT * FROM b WHERE i > 0".to_owned(),
        1 => format!("SELECT a.* FROM a {} JOIN b ON a.i = b.i AND a.n < b.n", pick(rng, &JOINS)),
        2 => "SELECT a.* FROM a JOIN (SELECT i, max(n) AS hi FROM b GROUP BY i) t ON a.i = t.i AND n < hi".to_owned(),
        _ => {
            calls.extend(ROUNDED_CALLS.split(';'));
            pick(rng, &IN_ORDER).to_owned()
        }
    };
    let calls: Vec<_> = (0..4).map(|at| format!("{} AS v{at}", pick(rng, &calls))).collect();
    let (calls, key) = (calls.join(", "), pick(rng, &["s", "i", "d", "m", "n > 0", "named_struct('s', s, 'i', i)"]));
    let grouped = format!("SELECT {key} AS k, {calls} FROM ({source}) q GROUP BY {key}");
    match rng.u8(..10) {
        0 => source,
        1 => format!("SELECT DISTINCT {key} AS k, d FROM ({source}) q"),
        2 => format!("SELECT {calls} FROM ({source}) q"),
        3 => format!("{grouped} HAVING count(*) > 2"),
        4 => format!("{grouped} ORDER BY v0 DESC, k LIMIT 2"),
        5 => format!("SELECT k, v1, rank() OVER (ORDER BY v2) FROM ({grouped}) g"),
        6 => format!("SELECT DISTINCT v0 FROM ({grouped}) g"),
        7 => format!("SELECT k, v0 FROM ({grouped}) g UNION ALL SELECT NULL, NULL FROM b GROUP BY i"),
        8 => format!("SELECT s, i, {calls} FROM ({source}) q GROUP BY ROLLUP (s, i)"),
        _ => grouped,
    }
}

#[test]
fn incremental_and_recomputed_views_agree() {
    let (mut incremental, mut refreshes) = (0, 0);
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let sql = random_query(&mut rng);
        let mut view = View::new(&sql);
        view.recompute().unwrap();
        for _ in 0..5 {
            for name in pick(&mut rng, &["a", "a", "a", "b", "a b"]).split(' ') {
                let rows: Vec<_> = (0..rng.usize(..12)).map(|_| random_row(&mut rng)).collect();
                view.insert(name, &rows);
            }
            incremental += usize::from(view.refresh().unwrap_or_else(|error| panic!("{sql}: {error}")));
            refreshes += 1;
            assert_eq!(view.rows(), view.wanted(), "seed {seed}: {sql}");
        }
    }
    assert!(incremental * 2 > refreshes, "only {incremental} of {refreshes} refreshes were incremental");
}

fn row(s: &str, n: i64) -> Vec<Value> {
    vec![s.into(), Value::Null, n.into(), Value::Null, Value::Null, Value::Null]
}

#[test]
fn a_sum_overflows_across_runs() {
    let mut view = View::new("SELECT sum(n) FROM a");
    view.insert("a", &[row("", i64::MAX)]);
    view.recompute().unwrap();
    view.insert("a", &[row("", 1), row("", -5)]);
    assert_eq!(view.refresh().unwrap_err().condition(), "ARITHMETIC_OVERFLOW");
}

#[test]
fn an_aggregate_that_nothing_reads_raises_nothing() {
    let mut view = View::new("SELECT s, c FROM (SELECT s, count(*) AS c, sum(CAST(s AS INT)) FROM a GROUP BY s) g");
    view.insert("a", &[row("one", 1), row("one", 2)]);
    view.recompute().unwrap();
    assert_eq!(view.rows(), [[Value::from("one"), Value::Int(2)]]);
    assert!(view.state.is_empty());
}

#[test]
fn keys_are_equal_just_where_their_values_are() {
    let counts = |rows: &str| {
        let view = View::new(&format!("SELECT count(*) FROM VALUES {rows} AS t(p, q) GROUP BY p, q"));
        view.wanted().iter().map(|row| row[0].int()).collect::<Vec<_>>()
    };
    assert_eq!(counts("('ab', ''), ('a', 'b'), ('', NULL), (NULL, ''), ('a', 'b')"), [1, 1, 1, 2]);
    assert_eq!(counts("(0D, 1), (double('-0.0'), 1), (double('NaN'), 1), (-double('NaN'), 1), (0D, NULL)"), [1, 2, 2]);
}

#[test]
fn a_view_says_why_it_must_be_recomputed() {
    for (sql, reason) in [
        ("SELECT rank() OVER (ORDER BY n) FROM a", "it has a window function"),
        ("SELECT collect_list(n) FROM a", "it has an aggregate that needs every row"),
        ("SELECT count(*) FROM b LEFT JOIN a USING (i)", "new rows can change what a join gave before"),
        ("SELECT p.n FROM a p JOIN a q USING (i)", "both sides of a join grew"),
        ("SELECT n FROM b WHERE i IN (SELECT i FROM a)", "a subquery reads a table that grew"),
        ("SELECT sum(n) FROM a WHERE rand() < 0.5", "it has a random function"),
    ] {
        assert_eq!(View::new(sql).flow.increment(&[table("a")]).err(), Some(reason), "{sql}");
    }
}

/// The model lists them by name, because it cannot see the function table.
#[test]
fn every_random_function_is_known_to_the_model() {
    let functions = sluice_builtins::names().filter_map(sluice_builtins::lookup);
    let mut random: Vec<_> = functions.filter(|entry| entry.is_random()).map(|entry| entry.name()).collect();
    random.sort_unstable();
    random.dedup();
    assert_eq!(random, ["rand", "randn", "randstr", "shuffle", "uuid"]);
}
