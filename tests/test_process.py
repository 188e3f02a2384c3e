import os
import sys
import time

import pytest

from tests.support import python
from trtkit.errors import ProcessDied, ProcessTimedOut
from trtkit.process import IdleProcesses, Worker, call_in_process, run_program


def test_a_worker_keeps_its_state_and_passes_errors_on(tmp_path):
    with Worker(cwd=tmp_path, env=os.environ | {"COLOUR": "red"}) as worker:
        assert worker.call(os.getenv, "COLOUR", seconds=60) == "red"
        worker.call(os.mkdir, "inner", seconds=60)
        worker.call(os.chdir, "inner", seconds=60)
        with pytest.raises(ValueError, match="invalid literal"):
            worker.call(int, "one", seconds=60)
        assert worker.call(os.getcwd, seconds=60) == str(tmp_path / "inner")
    assert not worker.alive


def test_what_it_prints_is_kept_apart_from_its_answers():
    with Worker() as worker:
        assert worker.call(os.write, 1, b"native\n", seconds=60) == 7
        worker.call(print, "Python", seconds=60)
        assert (worker.printed(), worker.printed()) == ("native\nPython\n", "")


def test_it_can_be_given_an_open_file(tmp_path):
    with (tmp_path / "shared").open("wb") as file, Worker(files=[file.fileno()]) as worker:
        worker.call(os.write, file.fileno(), b"hello", seconds=60)
    assert (tmp_path / "shared").read_text() == "hello"


def test_a_crash_and_a_hang_are_errors():
    with pytest.raises(ProcessDied) as raised:
        call_in_process(exec, "import os; os.write(2, b'last words'); os._exit(3)", seconds=60)
    assert (raised.value.code, raised.value.printed) == (3, "last words")
    with pytest.raises(ProcessTimedOut):
        call_in_process(time.sleep, 60, seconds=0.3)


def test_a_busy_worker_does_not_outlive_its_parent():
    """`python` returns only when the worker has closed the pipe that it was handed."""
    script = """
    import os, threading, time
    from trtkit.process import Worker
    worker = Worker(files=[os.dup(1)])
    print(worker.call(abs, -1, seconds=60), flush=True)
    threading.Timer(0.2, os._exit, [0]).start()
    worker.call(time.sleep, 1000, seconds=None)
    """
    assert python(script).stdout == "1\n"


def test_an_idle_worker_is_taken_once_and_a_dead_one_never():
    idle = IdleProcesses(lambda worker: worker.alive)
    with Worker() as living, Worker() as dead:
        with pytest.raises(ProcessDied):
            dead.call(os._exit, 3, seconds=60)
        idle.waiting += [living, dead]
        assert idle.take() is living
        assert idle.take() is None


def test_a_program_gives_its_code_and_text():
    done = run_program([sys.executable, "-c", "import os; os.write(1, b'a\\xff'); exit(2)"])
    assert (done.returncode, done.stdout) == (2, "a\ufffd")
    with pytest.raises(ProcessTimedOut):
        run_program([sys.executable, "-c", "import time; time.sleep(60)"], seconds=0.3)
