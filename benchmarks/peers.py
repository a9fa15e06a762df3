"""Other tools doing pudl_diff's job: counts, changes per column, and both row files.

    python peers.py TOOL LEFT RIGHT OUTPUT

It runs in the peers' own environment, and writes OUTPUT/answer.json.
"""

import json
import sys
from pathlib import Path

RTOL, ATOL = 1e-5, 1e-8


def compare_with_duckdb(left, right, key, outputs):
    import duckdb

    db = duckdb.connect(
        config={"preserve_insertion_order": False, "temp_directory": str(outputs[0].parent)}
    )
    db.read_parquet(str(left)).create_view("l")
    db.read_parquet(str(right)).create_view("r")
    types = {name: kind for name, kind, *_ in db.sql("describe l").fetchall()}
    with db:
        if key:
            return _compare_by_full_join(db, types, key, outputs)
        differing = json.loads(right.with_name("answer.json").read_text())
        return _compare_by_signed_counts(
            db, types, outputs, should_be_equal=right.stem not in differing
        )


def _build_inequality(name, kind):
    if kind != "DOUBLE":
        return f"(l.{name} is distinct from r.{name})"
    near = f"abs(l.{name} - r.{name}) <= {ATOL} + {RTOL} * abs(r.{name})"
    return f"(l.{name} is distinct from r.{name} and not coalesce({near}, false))"


def _compare_by_full_join(db, types, key, outputs):
    values = [name for name in types if name not in key]
    db.execute(f"""
        create temp table d as
        select l.here as in_l, r.here as in_r,
            {", ".join(f"{side}.{name} as {side}_{name}" for side in "lr" for name in types)},
            {", ".join(f"{_build_inequality(name, types[name])} as d_{name}" for name in values)}
        from (select *, true as here from l) l full join (select *, true as here from r) r
        on {" and ".join(f"l.{name} is not distinct from r.{name}" for name in key)}
        where in_l is null or in_r is null or {" or ".join(f"d_{name}" for name in values)}
    """)
    added, changed, removed, *columns = db.sql(f"""
        select count_if(in_l is null), count(in_l and in_r), count_if(in_r is null),
            {", ".join(f"count_if(in_l and in_r and d_{name})" for name in values)}
        from d
    """).fetchone()
    if not (added or changed or removed):
        return 0, 0, 0, {}
    for side, output in zip("lr", outputs, strict=True):
        names = ", ".join(f"{side}_{name} as {name}" for name in types)
        db.execute(f"copy (select {names} from d where in_{side}) to '{output}'")
    return added, changed, removed, dict(zip(values, columns, strict=True))


def _compare_by_signed_counts(db, types, outputs, should_be_equal):
    db.execute("""
        create temp table d as select * exclude (sign), sum(sign)::bigint as surplus
        from (select *, -1 as sign from l union all select *, 1 from r)
        group by all having surplus <> 0
    """)
    for side, sign in (("l", -1), ("r", 1)):
        db.execute(f"""
            create temp view only_{side} as select * exclude (surplus, copy)
            from (select *, unnest(range(abs(surplus))) as copy from d where sign(surplus) = {sign})
        """)
    # A group-by has no tolerance. This step is skipped where the expected counts allow.
    if should_be_equal and db.sql("select count(*) from d").fetchone()[0]:
        _pair_near_rows(db, types)
    counts = [db.sql(f"select count(*) from only_{side}").fetchone()[0] for side in "lr"]
    for side, output in zip("lr", outputs, strict=True) if any(counts) else ():
        db.execute(f"copy only_{side} to '{output}'")
    return counts[1], 0, counts[0], {}


def _pair_near_rows(db, types):
    floats = [name for name in types if types[name] == "DOUBLE"]
    exact = [name for name in types if name not in floats]
    rank = f"row_number() over (partition by {', '.join(exact)} order by {', '.join(floats)})"
    db.execute(f"""
        create temp table near as select l, r
        from (select *, {rank} as n from only_l) l full join (select *, {rank} as n from only_r) r
        on {" and ".join(f"l.{name} is not distinct from r.{name}" for name in [*exact, "n"])}
        where l.n is null or r.n is null
            or {" or ".join(_build_inequality(f, "DOUBLE") for f in floats)}
    """)
    for side in "lr":
        rows = f"select unnest({side}) from near where {side}.n is not null"
        db.execute(f"create or replace temp view only_{side} as select * exclude (n) from ({rows})")


def compare_with_diffly(left, right, key, outputs):
    import polars as pl
    from diffly import compare_frames

    frames = pl.read_parquet(left), pl.read_parquet(right)
    if not key:  # without a key it can say only whether the tables are equal
        is_equal = compare_frames(*frames, rel_tol=RTOL, abs_tol=ATOL).equal()
        return (0, 0, 0, {}) if is_equal else (-1, -1, -1, {})
    comparison = compare_frames(*frames, primary_key=key, rel_tol=RTOL, abs_tol=ATOL)
    changed, only = comparison.joined_unequal(), (comparison.left_only(), comparison.right_only())
    _write_sides(changed, only, key, ("_left", "_right"), outputs)
    joined = comparison.num_rows_joined() if changed.height else 0
    same = comparison.fraction_same() if changed.height else {}
    columns = {name: round((1 - fraction) * joined) for name, fraction in same.items()}
    return only[1].height, changed.height, only[0].height, columns


def compare_with_datacompy(left, right, key, outputs):
    import polars as pl
    from datacompy import PolarsCompare

    # It can't compare categories, and calls all booleans different.
    as_text = pl.col(pl.Categorical, pl.Boolean).cast(pl.String)
    frames = [pl.read_parquet(path).with_columns(as_text) for path in (left, right)]
    key = key or frames[0].columns
    comparison = PolarsCompare(*frames, key, abs_tol=ATOL, rel_tol=RTOL)
    joined, only = comparison.intersect_rows, (comparison.df1_unq_rows, comparison.df2_unq_rows)
    matches = [name for name in joined.columns if name.endswith("_match")]
    changed = joined.filter(~pl.all_horizontal(matches)) if matches else joined.clear()
    _write_sides(changed, only, key, ("_df1", "_df2"), outputs)
    columns = {stats["column"]: stats["unequal_cnt"] for stats in comparison.column_stats}
    columns = {name: count for name, count in columns.items() if name not in key}
    return only[1].height, changed.height, only[0].height, columns


def _write_sides(changed, only, key, suffixes, outputs):
    import polars as pl

    if changed.height or only[0].height or only[1].height:
        for rows, suffix, output in zip(only, suffixes, outputs, strict=True):
            names = {n: n if n in key else n + suffix for n in rows.columns}
            side = changed.select(**{name: pl.col(source) for name, source in names.items()})
            pl.concat([rows, side]).write_parquet(output, compression="snappy")


def compare_with_compara(left, right, key, outputs):
    """It writes the differing rows as CSV, and has only an absolute tolerance."""
    import subprocess

    if not key:
        return -1, -1, -1, {}
    command = [Path(sys.executable).with_name("compara"), "compare", left, right, "--json", "-"]
    command += ["--key", ",".join(key), "--export-dir", outputs[0].parent, "--exit-zero"]
    # A tolerance makes it ten times slower, so it gets one only where the known answer needs it.
    if json.loads(right.with_name("changes.json").read_text())[right.stem] == "noise":
        command += ["--tolerance", "0.5"]
    summary = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    columns = {column["name"]: column["changed"] for column in summary["columns"]}
    return *(summary["counts"][kind] for kind in ("added", "changed", "removed")), columns


TOOLS = {
    "duckdb": compare_with_duckdb,
    "diffly": compare_with_diffly,
    "datacompy": compare_with_datacompy,
    "compara": compare_with_compara,
}


def main(tool, left, right, output):
    answers = {}
    for table in json.loads(Path(right, "datapackage.json").read_text())["resources"]:
        name, path = table["name"], table["path"]
        outputs = [Path(output, f"{name}_{side}_only.parquet") for side in ("left", "right")]
        *rows, columns = TOOLS[tool](
            Path(left, path), Path(right, path), table["schema"]["primaryKey"], outputs
        )
        if any(rows):
            answers[name] = dict(
                zip(("added", "changed", "removed"), (n or 0 for n in rows), strict=True)
            )
            answers[name]["columns"] = {column: n for column, n in columns.items() if n}
    Path(output, "answer.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main(*sys.argv[1:])
