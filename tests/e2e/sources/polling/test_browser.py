"""The browser and visual detectors, in real Chromium and on a real X server."""

import json
import os
import shutil
import subprocess

import psutil
import pytest
import requests
from PIL import Image, ImageDraw, ImageFont

from tests.support.deployment import find_free_port, is_listening
from tests.support.detector_runner import DetectorRunner, find_server_processes
from tests.support.in_process import deploy_detector, poll_trigger, process_events
from tests.support.servers import Server
from tests.support.waiting import wait_until


def require_program(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture
def display():
    reader, writer = os.pipe()
    command = ["Xvfb", "-displayfd", str(writer), "-screen", "0", "640x480x24", "-wr", "-noreset"]
    with subprocess.Popen(command, pass_fds=[writer], stderr=subprocess.DEVNULL) as xvfb:
        yield f":{os.read(reader, 10).decode().strip()}"
        xvfb.terminate()


def list_payload_values(deployment, field):
    return [event["payload"][field] for event in deployment.list_events("watch")]


def find_chromium_pids():
    servers = find_server_processes("chromium")
    return {child.pid for server in servers for driver in server.children() for child in driver.children()}


@require_program("chromium")
def test_polls_share_one_browser_but_no_cookies(deployment, server):
    script = "fetch('/price').then(r => r.json()).then(p => document.body.innerHTML = `<b id=p>$${p}</b>`)"
    server.body = f"<p>Loading</p><script>{script}</script>".encode()
    server.routes["/price"] = 200, 50, {"Set-Cookie": "a=1"}
    deploy_detector("browser", server.url, selector="#p", dropped=True)
    browser_pids = find_chromium_pids()
    server.routes["/price"] = 200, 45, {}
    assert poll_trigger().outcome == "fired"
    assert list_payload_values(deployment, "after") == [45]
    assert browser_pids
    assert find_chromium_pids() == browser_pids
    assert not any("cookie" in request.headers for request in server.requests if request.path == "/")

    server.routes["/"] = 503, server.body, {}
    assert poll_trigger().error_class == "transient"
    deployment.run_sql("UPDATE ctx0_triggers SET timeout_seconds = 3")
    server.routes["/"] = 200, b"<p>Redesigned</p>", {}
    assert poll_trigger().summary == "Nothing matches the selector #p."
    for pid in browser_pids:
        psutil.Process(pid).kill()
    deployment.run_sql("UPDATE ctx0_triggers SET timeout_seconds = 30")
    del server.routes["/"]
    wait_until(lambda: poll_trigger().outcome == "quiet")


@require_program("chromium")
def test_steps_use_a_saved_login_and_send_secret_headers_to_one_origin(deployment, server):
    deployment.write_env(SHOP_PASSWORD="correct horse", SHOP_KEY="s3cret-value")
    cookie = {"name": "session", "value": "kept", "domain": "127.0.0.1", "path": "/"}
    deployment.write_file("login.json", json.dumps({"cookies": [cookie], "origins": []}))
    with Server() as other:
        server.body = b"<form action=/account method=post><input name=word><button>Go</button></form>"
        server.routes["/away"] = 302, {}, {"Location": other.url}
        shadow = "<x-a><template shadowrootmode=open>In stock</template></x-a>"
        page = f"<h1>Hello, correct horse</h1><p hidden>No</p>{shadow}<img src=/away><img src={other.url}>"
        server.routes["/account"] = 200, page.encode(), {}
        steps = ["fill [name=word] ${SHOP_PASSWORD}", "click text=Go", "wait h1"]
        deploy_detector("browser", server.url, steps=steps, login="login.json", headers="X-Key: ${SHOP_KEY}")
        assert other.requests
        assert "s3cret" not in str(other.requests)
    posted = next(request for request in server.requests if request.method == "POST")
    assert posted.body == b"word=correct+horse"
    assert posted.headers["cookie"] == "session=kept"
    assert posted.headers["x-key"] == "s3cret-value"
    assert deployment.get_trigger("watch")["state"] == {"text": "Hello, [secret]\nIn stock"}


@require_program("chromium")
def test_a_browser_at_a_cdp_address_is_used_and_left_running(server, tmp_path):
    port, server.body = find_free_port(), b"<script>document.write('Made ' + 2)</script>"
    options = [
        "--headless",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-first-run",
    ]
    options += [f"--remote-debugging-port={port}", f"--user-data-dir={tmp_path}", "about:blank"]
    options += ["--no-sandbox"] * (os.geteuid() == 0)
    with subprocess.Popen(["chromium", *options], stderr=subprocess.DEVNULL) as browser:
        try:
            wait_until(lambda: is_listening(port) and requests.get(f"http://127.0.0.1:{port}/json").json())
            detector = DetectorRunner("browser", server.url, cdp=f"http://127.0.0.1:{port}").seed_state()
            assert detector.state == {"text": "Made 2"}
            assert browser.poll() is None
        finally:
            browser.terminate()


@require_program("chromium")
@require_program("Xvfb")
def test_login_saves_a_private_file(deployment, server, display):
    server.routes["/"] = 200, b"Welcome", {"Set-Cookie": "session=kept"}
    env = deployment.env | {"DISPLAY": display}
    process = deployment.start_command("login", server.url, "login.json", stdin=subprocess.PIPE, env=env)
    assert "Saved" in "".join(process.communicate("\n", timeout=60))
    saved = deployment.workspace / "login.json"
    assert json.loads(saved.read_text())["cookies"][0]["value"] == "kept"
    assert saved.stat().st_mode & 0o777 == 0o600


def write_image(path, *lights, **save_options):
    image = Image.new("RGB", (800, 600), "white")
    for x, color in lights:
        ImageDraw.Draw(image).ellipse((x, 100, x + 24, 124), color)
    image.save(path.with_name(f"new-{path.name}"), **save_options)
    path.with_name(f"new-{path.name}").replace(path)


def test_an_image_change_fires_unless_it_is_noise_or_masked(deployment, model):
    deployment.write_env(**model.settings)
    write_image(path := deployment.workspace / "panel.jpg", (100, "green"), (500, "green"), quality=95)
    deploy_detector("visual", "panel.jpg", masks="480,80,60,60", fields={"response_prompt": "Compare."})
    write_image(path, (100, "green"), (500, "red"), quality=60)
    assert poll_trigger().outcome == "quiet"
    path.write_bytes(path.read_bytes()[:2000])
    assert poll_trigger().outcome == "failed"
    write_image(path, (100, "red"))
    assert poll_trigger().outcome == "fired"
    [region] = list_payload_values(deployment, "changed_region")
    assert 90 < region["left"] < region["right"] < 135
    process_events()
    assert [part["type"] for part in model.prompts[0]].count("image_url") == 2
    before, after = deployment.run_json("images", deployment.list_events("watch")[0]["id"])
    assert Image.open(deployment.workspace / before).getpixel((112, 112))[0] < 50
    assert Image.open(deployment.workspace / after).getpixel((112, 112))[0] > 200


@require_program("tesseract")
@pytest.mark.parametrize(("foreground", "background"), [("black", "white"), ("#ddd", "#111")])
@pytest.mark.parametrize("layout", ["rows", "cards"])
def test_the_number_beside_a_label_is_read(tmp_path, foreground, background, layout):
    def poll_image(errors):
        image = Image.new("RGB", (600, 200), background)
        for cell_index, cell in enumerate([("Open orders", "310"), ("Failed jobs", errors), ("Queue", "12")]):
            for text_index, text in enumerate(cell):
                position = (
                    (20 + 200 * text_index, 20 + 50 * cell_index)
                    if layout == "rows"
                    else (20 + 200 * cell_index, 20 + 40 * text_index)
                )
                ImageDraw.Draw(image).text(position, text, foreground, ImageFont.load_default(18))
        image.save(tmp_path / "board.png")
        return detector.poll("after")

    detector = DetectorRunner("visual", str(tmp_path / "board.png"), label="failed jobs", above=20)
    assert [poll_image(errors) for errors in ("7", "148", "150")] == [[], [148], []]
    assert (
        "label Revenue is not in"
        in DetectorRunner("visual", str(tmp_path / "board.png"), label="Revenue").get_failure().message
    )


@require_program("Xvfb")
@require_program("xsetroot")
def test_a_region_of_the_screen_is_watched(deployment, display):
    deployment.write_env(DISPLAY=display)
    deploy_detector("visual", "screen", region="10,10,100,100")
    assert poll_trigger().outcome == "quiet"
    subprocess.run(["xsetroot", "-display", display, "-solid", "black"], check=True)
    assert "all black" in poll_trigger().summary
    subprocess.run(["xsetroot", "-display", display, "-solid", "red"], check=True)
    poll_trigger()
    assert list_payload_values(deployment, "changed_percent") == [100]


@require_program("chromium")
def test_a_small_change_far_down_fires_and_a_blank_page_fails(deployment, server):
    page = "<h1>Status</h1><p style='margin-top: 1200px'>Failed jobs: %d"
    server.body = (page % 0).encode()
    deploy_detector("visual", server.url)
    server.body = b"<div id=root></div>"
    assert "blank" in poll_trigger().summary
    server.body = (page % 37).encode()
    assert poll_trigger().outcome == "fired"
