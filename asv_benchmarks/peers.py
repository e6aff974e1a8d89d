"""Print fastdimred beside its peers: python peers.py [words of the jobs to run]

The jobs run twice, in new processes: held to AVX2, and with all that this processor has.
"""

import json
import os
import subprocess
import sys
import warnings

AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
}


def run_jobs(words):
    import extraction_peers
    import model_peers
    import selection_peers
    import threadpoolctl
    import timing

    warnings.simplefilter("ignore")
    for table, jobs in (
        selection_peers.TABLES | model_peers.TABLES | extraction_peers.TABLES
    ).items():
        print(json.dumps({"table": table}), flush=True)
        for name, job in jobs.items():
            if not words or any(word in name for word in words):
                job()
    kernels = {pool.get("architecture") for pool in threadpoolctl.threadpool_info()} - {None}
    bandwidth, rate = (value / 1e9 for value in timing.hardware())
    print(f"BLAS for {kernels}: {bandwidth:.0f} GB/s, {rate:.0f} GFLOPS", file=sys.stderr)


def measure(words, environment):
    command = [sys.executable, __file__, "--here", *words]
    lines = subprocess.check_output(command, env=os.environ | environment).splitlines()
    return [json.loads(line) for line in lines]


def ratio(value, digits=2):
    return f"{value:,.0f}×" if value >= 100 else f"{value:.{digits}g}×"


def milliseconds(seconds):
    return f"{float(f'{1000 * seconds:.3g}'):,g}"


def print_tables(pairs):
    for first, second in pairs:
        if "table" in first:
            print(f"\n## {first['table']}\n\n| Job | Peer | Target | AVX2 | ms | AVX-512 | ms |")
            print("|---|---|--:|--:|--:|--:|--:|")
            continue
        target, peers = first["target"], dict.fromkeys([first["peer"], second["peer"]])
        cells = [first["job"], " / ".join(peers), ratio(target) if target else ""]
        for each in first, second:
            missed = target and each["ratio"] < target
            shown = f"**{ratio(each['ratio'], 3)}**" if missed else ratio(each["ratio"])
            cells += [shown, milliseconds(each["seconds"])]
        print(f"| {' | '.join(cells)} |")
    print("\n| Job | Bound by | AVX2: limit, ms | Reached | AVX-512: limit, ms | Reached |")
    print("|---|---|--:|--:|--:|--:|")
    for pair in pairs:
        if "limit" in pair[0]:
            cells = [pair[0]["job"], " / ".join(dict.fromkeys(each["bound"] for each in pair))]
            for each in pair:
                cells += [milliseconds(each["limit"]), f"{each['limit'] / each['seconds']:.0%}"]
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        run_jobs(sys.argv[2:])
    else:
        print_tables(list(zip(*(measure(sys.argv[1:], kind) for kind in (AVX2, {})), strict=True)))
