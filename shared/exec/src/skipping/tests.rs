use fastrand::Rng;
use sluice_model::Value;

use crate::testing::{View, pick, random_row};

fn files_read(view: &View) -> usize {
    std::mem::take(&mut *view.memory.read.lock().unwrap()).len()
}

#[test]
fn a_filter_reads_only_the_files_that_may_hold_its_rows() {
    for (condition, rows, files) in [
        ("n = 15", 1, 1),
        ("i = 15L", 1, 1),
        ("n < 10", 10, 1),
        ("n <= 10", 11, 2),
        ("19 < n", 10, 1),
        ("n BETWEEN 9 AND 10", 2, 2),
        ("n IN (1, 25, 99, NULL)", 2, 2),
        ("n = 1 OR s = 'key 25'", 2, 2),
        ("d >= '1970-01-21'", 10, 1),
        ("m > 0.19", 10, 1),
        ("x IS NOT NULL", 0, 0),
        ("n IS NULL", 0, 0),
        ("n + 1 = 16", 1, 3),
        ("NOT n > 5", 6, 3),
    ] {
        let mut view = View::new(&format!("SELECT n FROM a WHERE {condition}"));
        for start in [0, 10, 20] {
            let row = |n: i64| {
                vec![format!("key {n:02}").into(), n.into(), n.into(), Value::Null, Value::Decimal(n.into()), n.into()]
            };
            view.insert("a", &(start..start + 10).map(row).collect::<Vec<_>>());
        }
        assert_eq!((view.wanted().len(), files_read(&view)), (rows, files), "{condition}");
    }
}

const CONSTANTS: [(&str, &[&str]); 6] = [
    ("s", &["''", "'a'", "'a name that is too long to be held inline'", "'a name that is too'", "'b'"]),
    ("i", &["0", "2", "3L", "1.5", "'1'", "1D"]),
    ("n", &["-500", "0", "999", "NULL"]),
    ("x", &["0D", "double('-0.0')", "50", "double('NaN')", "double('Infinity')"]),
    ("m", &["0", "-500.5", "1.234", "100D"]),
    ("d", &["'2024-10-04'", "DATE'2024-10-05'", "TIMESTAMP'2024-10-05 12:00:00'"]),
];

fn random_condition(rng: &mut Rng) -> String {
    let (column, constants) = CONSTANTS[rng.usize(..CONSTANTS.len())];
    let (comparison, constant) = (pick(rng, &["=", "<", "<=", ">", ">=", "!=", "<=>"]), pick(rng, constants));
    match rng.u8(..9) {
        0 | 1 => format!("({} {} {})", random_condition(rng), pick(rng, &["AND", "OR"]), random_condition(rng)),
        2 => format!("NOT {}", random_condition(rng)),
        3 => format!("{column} {}", pick(rng, &["IS NULL", "IS NOT NULL"])),
        4 => format!("{column} IN ({constant}, {})", pick(rng, constants)),
        5 => format!("{constant} {comparison} {column}"),
        _ => format!("{column} {comparison} {constant}"),
    }
}

#[test]
fn skipping_files_changes_no_answer() {
    let (mut read, mut stored) = (0, 0);
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let sql = format!("SELECT * FROM a WHERE {}", random_condition(&mut rng));
        let mut view = View::new(&sql);
        for _ in 0..5 {
            let mut rows: Vec<_> = (0..rng.usize(1..3)).map(|_| random_row(&mut rng)).collect();
            if let Some(edge) = [f64::NAN, -0.0, 0.0, f64::INFINITY].get(rng.usize(..8)) {
                rows[0][3] = Value::Float(*edge);
            }
            view.insert("a", &rows);
        }
        let found = view.wanted();
        read += files_read(&view);
        view.drops.iter_mut().flat_map(|(_, rows)| &mut rows.files).for_each(|file| file.stats.clear());
        assert_eq!(found, view.wanted(), "seed {seed}: {sql}");
        stored += files_read(&view);
    }
    assert!(read * 5 < stored * 4, "{read} of {stored} files were read");
}
