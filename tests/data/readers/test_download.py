import hashlib
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from torchvision import datasets

from tests.data import published
from uqhole import UserError
from uqhole.data.readers.download import download
from uqhole.data.sources import Reader


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local server that stands in for every published address, and answers 403 under /closed/."""
    served = tmp_path / "served"
    published.write_mnist(served)
    published.write_svhn(served / "test_32x32.mat")
    published.archive(published.write_cifar(served, "py"), served / "cifar-10-python.tar.gz")

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            server.requests.append((self.command, self.path))
            return self.send_error(403) if self.path.startswith("/closed/") else super().send_head()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server:
        server.requests, server.folder = [], served
        server.url = url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(datasets.MNIST, "mirrors", [f"{url}closed/", url])
        monkeypatch.setattr(
            datasets.MNIST, "resources", [(n, md5(served / n)) for n, _ in datasets.MNIST.resources]
        )
        monkeypatch.setattr(datasets.CIFAR10, "url", f"{url}cifar-10-python.tar.gz")
        monkeypatch.setattr(datasets.CIFAR10, "tgz_md5", md5(served / "cifar-10-python.tar.gz"))
        svhn = [f"{url}test_32x32.mat", "test_32x32.mat", md5(served / "test_32x32.mat")]
        monkeypatch.setattr(datasets.SVHN, "split_list", {"test": svhn})
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", ["mnist", "cifar10", "svhn"])
def test_downloads_once(root, mirror, name):
    assert Reader(root).read(name, "test").labels.tolist() == published.LABELS.tolist()
    requests = len(mirror.requests)
    Reader(root).read(name, "test")
    assert len(mirror.requests) == requests > 0


def test_several_processes_download_once(root, mirror):
    name = "test_32x32.mat"
    call = f"download([{mirror.url + name!r}], Path({str(root / name)!r}), {md5(mirror.folder / name)!r})"
    imports = "from pathlib import Path; from uqhole.data.readers.download import download"
    script = f"{imports}; print(flush=True); input(); {call}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:  # all are ready, so they race
        process.stdin.write(b"\n")
        process.stdin.flush()
    assert [process.wait() for process in processes] == [0, 0]
    together = len(mirror.requests)
    download([mirror.url + name], root / "alone" / name, md5(mirror.folder / name))
    assert together == len(mirror.requests) - together
    assert md5(root / name) == md5(mirror.folder / name)


def test_a_refusing_mirror_names_the_file_and_where_to_put_it(root, mirror, monkeypatch):
    monkeypatch.setattr(datasets.MNIST, "mirrors", [f"{mirror.url}closed/"])
    with pytest.raises(UserError, match=r"t10k-images-idx3-ubyte\.gz is missing.*403.*put it in .*MNIST/raw"):
        Reader(root).read("mnist", "test")


def test_a_wrong_download_is_not_kept(root, mirror):
    (mirror.folder / "test_32x32.mat").write_bytes(b"cut off")
    with pytest.raises(UserError, match="could not be downloaded"):
        Reader(root).read("svhn", "test")
    assert not (root / "test_32x32.mat").exists()


def test_a_folder_that_cannot_be_written_is_explained(root, mirror):
    (root / "file").touch()
    with pytest.raises(UserError, match="its folder cannot be written"):
        download([mirror.url + "test_32x32.mat"], root / "file" / "test_32x32.mat", "")
