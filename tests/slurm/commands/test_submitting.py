"""`sbatch` and `srun`, and what scripts call, through the installed stand-ins."""

import time

from tests.support.runs import PATIENCE, until


def test_sbatch_takes_a_script_a_wrapped_command_or_standard_input(site):
    site.write("job.sh", '#!/bin/bash\n#SBATCH -J own -o own.out\necho "$SLURM_JOB_NAME $1"\n')
    (said,) = site.lines("sbatch -J given job.sh --wait")
    job = int(said.removeprefix("Submitted batch job "))
    (piped,) = site.lines(f"printf '#!/bin/sh\\ncat own.out' | sbatch --parsable --wait -d afterok:{job}")
    assert (site.folder / f"slurm-{piped}.out").read_text() == "given --wait\n"
    assert site.shell("sbatch -QW --array=1-3 --wrap 'exit $((SLURM_ARRAY_TASK_ID % 3))'", status=2).stdout == ""


def test_a_script_is_told_its_account_and_the_long_listing_begins_with_the_date(site):
    script = 'test "$SLURM_JOB_UID:$SLURM_JOB_GID" = "$(id -u):$(id -g)"'
    date, headings, *_ = site.lines(f"sbatch -QW --wrap '{script}' && squeue -l")
    assert time.strptime(date) and headings.split()[0] == "JOBID"


def test_srun_runs_a_job_shows_its_output_and_exits_as_it_did(site):
    done = site.shell("srun -N2 --gres=gpu:1 sh -c 'echo task $SLURM_PROCID of $SLURM_NTASKS; exit 3'", status=3)
    assert sorted(line for line in done.stdout.splitlines() if " of " in line) == ["task 0 of 2", "task 1 of 2"]


def test_a_job_with_no_token_requeues_itself_and_no_other(site):
    other = site.submit("true", hold=True)
    script = f"""#!/bin/bash
        export ROTA_HOME=$PWD/nowhere PATH="{site.env["PATH"]}"
        [ "$ROTA_ATTEMPT" = 2 ] && exec srun echo again
        scontrol requeue {other} 2>/dev/null || echo refused
        scontrol requeue $SLURM_JOB_ID
        sleep 600"""
    (job,) = site.lines(f"sbatch --parsable -o requeue.out {site.write('requeue.sh', script)}")
    ended = site.client.wait(int(job), PATIENCE)
    assert [attempt.outcome for attempt in ended.attempts] == ["preempted", "completed"]
    assert [word for word in (site.folder / "requeue.out").read_text().split() if word in ("refused", "again")] == [
        "refused",
        "again",
    ]


def test_scancel_signals_the_tasks_or_the_script(site):
    script = """#!/bin/bash
        trap 'echo script; exit' USR1
        srun sh -c 'trap "echo task; exit" USR1; echo ready; while :; do sleep 0.05; done'
        while :; do sleep 0.05; done"""
    (job,) = site.lines(f"sbatch --parsable -o signals.out {site.write('signals.sh', script)}")
    output = site.folder / "signals.out"
    until(lambda: output.exists() and "ready" in output.read_text())
    site.shell(f"scancel {job} --signal USR1")
    until(lambda: "task" in output.read_text())
    assert "script" not in output.read_text()
    site.shell(f"scancel -b -s 10 {job}")
    site.client.wait(int(job), PATIENCE)
    assert "script" in output.read_text()


def test_a_script_needs_no_stand_ins_to_requeue_itself_but_must_be_resumable(site):
    site.write("self.sbatch", '#!/bin/sh\n[ "$SLURM_RESTART_COUNT" ] || scontrol requeue "$SLURM_JOB_ID" || exit 7\n')
    jobs = [int(site.lines(f"sbatch --parsable --export=NONE {flag} self.sbatch")[0]) for flag in ("", "--no-requeue")]
    ended = [site.client.wait(job, PATIENCE) for job in jobs]
    assert [(len(job.attempts), job.exit_code) for job in ended] == [(2, 0), (1, 7)]
