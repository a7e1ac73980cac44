"""What is meant for sharing names no user, no host, no address and no home folder."""

import html
import json
import random
import re
import string
import subprocess
import sys
from urllib.parse import unquote

from tests.format import reader, traces
from tests.report.case import HERE
from tests.share.case import FOUNDING, TWO_RANKS, ShareTestCase, readable_contents, verdict
from tests.support import analyze, json_report

FAILS = "take(15000, 'llm_weights'); take(9000, 'vision_activations')"
EXPORTS = ("perfetto", "pytorch", "folded")


def decoded(text):
    """In lower case, and without the escapes of JSON, HTML, URLs and Markdown."""
    text = re.sub(r"\\u([0-9a-f]{4})", lambda match: chr(int(match[1], 16)), text)
    return re.sub(r"[\\\u2060]", "", unquote(unquote(html.unescape(text)))).lower()


class PrivacyTestCase(ShareTestCase):
    def shared(self, folder, *options):
        """Every output that is meant for sharing, by name."""
        pack = self.written("a.zip", "pack", folder)
        outputs = {"pack": readable_contents(pack, self.scratch()).decode(errors="replace")}
        for form in ("markdown", "html"):
            outputs[form] = self.output("report", folder, "--format", form, *options)
        outputs["diff"] = self.output("diff", folder, folder, "--format", "html")
        outputs |= {form: self.output("export", folder, "--to", form) for form in EXPORTS}
        return {name: decoded(text) for name, text in outputs.items()}

    def assert_absent(self, words, outputs):
        found = [(w, name) for name, text in outputs.items() for w in words if w.lower() in text]
        self.assertEqual(found, [])

    def on_host(self, name):
        wrapper = ["unshare", "-ru", "sh", "-c", 'hostname "$0" && exec "$@"', name]
        if subprocess.run([*wrapper, "true"], capture_output=True).returncode:
            self.skipTest("this user cannot make a namespace with another host name")
        return wrapper

    def script(self, path, body=FAILS):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"from toy import *\n{body}\n")
        return path

    def fail_with(self, *command, **env):
        return self.trace(*command, env={"PYTHONPATH": HERE, **env}, status=1)

    def first_release(self, *records, facts=(), private=()):
        """A trace as release 0.1.0 wrote it, with checksums of the `private` names."""
        sums = [f"private={len(n.encode())} {reader.checksum(n.encode()):08x}" for n in private]
        head = [traces.record(reader.INFO, text=fact.encode()) for fact in (*facts, *sums)]
        gpu = traces.record(reader.DEVICE, 0, 1 << 30) + traces.record(reader.ALLOC, 4096, 1 << 20)
        folder = self.scratch()
        (folder / "a.vlmt").write_bytes(traces.trace([b"".join([*head, gpu, *records])], 1))
        return folder

    def packed_texts(self, folder, kind):
        scratch = self.scratch()
        readable_contents(self.written("a.zip", "pack", folder), scratch)
        (trace,) = scratch.glob("*.vlmt")
        return [record.text.decode() for record in reader.read(trace) if record.type == kind]


class Outputs(PrivacyTestCase):
    def test_a_prompt_is_in_neither_the_trace_nor_what_is_shared(self):
        script = self.script(self.scratch() / "app.py")
        run = self.fail_with(sys.executable, script, "-p", "A planted prompt: read this scan")
        self.assertRegex(run.report()["command"], r"app\.py -p REDACTED$")
        self.assert_absent(["planted"], self.shared(run.folder))

    def test_the_user_and_the_host_are_shown_only_on_request(self):
        script = self.script(self.scratch() / "planted" / "app.py")
        command = [*self.on_host("gpu7.corp.example"), sys.executable, script]
        folder = self.fail_with(*command, USER="planted", HOME=script.parent).folder
        self.assert_absent(["planted", "gpu7", "corp.example"], self.shared(folder))
        for options in (["json"], ["markdown", "--keep-names"], ["html", "--keep-names"]):
            self.assertIn(str(script), self.output("report", folder, "--format", *options))
        self.assertIn(
            str(script), self.output("diff", folder, folder, "--format=html", "--keep-names")
        )

    def test_a_user_who_is_known_only_by_a_home_with_a_slash_at_its_end(self):
        script = self.script(self.scratch() / "planted_app.py")
        run = self.fail_with(sys.executable, script, USER=None, HOME="/export/people/planted/")
        self.assert_absent(["planted"], self.shared(run.folder))

    def test_an_earlier_releases_command_loses_all_that_is_not_listed(self):
        command = (
            'vllm serve /data/planted.user/m --kv-transfer-config \'{"kv_ip": "10.9.8.7"}\''
            " --store redis://cache.corp.example:6379 --allowed-media-domains img.corp.example"
            ' --x \'{"credentials": {"value": "S3CRET"}}\' --conn \'Name=a;Key=S3CRET==\''
            " -p 'A planted prompt' --max-model-len 8192"
        )
        facts = [f"command={command}", "config=--pin=31415926", "config=--max-num-seqs=64"]
        folder = self.first_release(facts=facts, private=["planted.user@corp.example"])
        outputs = self.shared(folder)
        self.assert_absent(["planted", "10.9.8.7", "corp.example", "S3CRET", "31415926"], outputs)
        for kept in ("vllm serve /data/dir1/m", "--max-model-len 8192", "--max-num-seqs 64"):
            self.assertIn(kept, outputs["markdown"])

    def test_an_engine_that_an_earlier_release_saw_in_a_shells_code_keeps_its_settings(self):
        commands = {
            "sh -c 'vllm serve m --max-num-seqs 8 --api-key planted; echo planted'": (
                "sh -c 'vllm serve m --max-num-seqs 8 --api-key REDACTED'"
            ),
            "sh -c 'echo planted'": "sh -c REDACTED",
        }
        for recorded, shared in commands.items():
            folder = self.first_release(facts=[f"command={recorded}"])
            self.assertEqual(self.packed_texts(folder, reader.INFO), [f"command={shared}"])

    def test_the_checksums_of_private_names_stay_behind(self):
        folder = self.first_release(facts=["host=gpu7"], private=["ann", "/home/ann"])
        self.assertEqual(self.packed_texts(folder, reader.INFO), ["host=host-1"])

    def test_text_that_no_known_record_has_stays_behind(self):
        later = traces.record(200, 1, text=b"planted")
        odd = traces.record(reader.ALLOC, 1 << 30, 1 << 20, text=b"planted")
        folder = self.first_release(later, odd)
        self.assert_absent(["planted"], self.shared(folder))
        self.assertEqual(
            verdict(json_report(self.written("a.zip", "pack", folder))),
            verdict(json_report(folder)),
        )

    def test_what_the_command_line_and_the_folder_add_is_scrubbed_too(self):
        folder, model = self.scratch() / "planted", self.scratch() / "planted" / "tiny"
        model.mkdir(parents=True)
        (model / "config.json").write_text('{"hidden_size": 64}')
        self.play("pass", status=0, folder=folder, env={"VLMTRACE_LAUNCH": "somebodys-run"})
        run = self.play(FAILS, folder=folder)
        for trace in run.traces:
            (folder / f"copy-{trace.name}").write_text("no trace")
        page = self.scratch() / "a.md"
        analyze("report", folder, "--model", model, "-o", page)
        self.assert_absent(["planted", "somebody"], {"markdown": decoded(page.read_text())})
        for said in ("/tiny", "is not a vlmtrace trace", "of 2 launches"):
            self.assertIn(said, page.read_text())


class Forms(PrivacyTestCase):
    def assert_becomes(self, forms, **trace):
        """Each form goes into a trace as a mark. A second pack changes nothing more."""
        for texts in (forms, forms.values()):
            marks = [traces.record(reader.MARK, text=text.encode()) for text in texts]
            packed = self.packed_texts(self.first_release(*marks, **trace), reader.MARK)
            numbered = [re.sub(r"DIR\d+", "DIR1", text) for text in packed]
            self.assertEqual(dict(zip(forms, numbered, strict=True)), forms)
            trace = {"facts": ["host=host-1"]}

    def test_a_users_name(self):
        forms = {
            "marguerite": "USER",
            "run by MARGUERITE.": "run by USER.",
            "margueritesmodel.gguf": "USERsmodel.gguf",
            "Marguerite/m": "USER/m",
            "/scratch/marguerite/hub": "/scratch/USER/hub",
            "/vol/marguerite/acme/a.py": "/home/USER/acme/a.py",
            "%2Fvol%2Fmarguerite%2Fa.py": "/home/USER/a.py",
            "%252Fvol%252Fmarguerite": "/home/USER",
            r"\/vol\/marguerite\/a.py": "/home/USER/a.py",
            r"\u006darguerite": "USER",
        }
        self.assert_becomes(forms, private=["marguerite", "/vol/marguerite/"])

    def test_a_name_that_is_known_only_as_a_home_or_in_another_case(self):
        forms = {"by marguerite": "by USER", "by ursula": "by USER", r"by jos\u00e9": "by USER"}
        self.assert_becomes(forms, private=["/home/marguerite", "Ursula", "josé"])

    def test_a_short_name(self):
        forms = {
            "al": "USER",
            "al_run2 runAl AlModel al2": "USER_run2 runUSER USERModel USER2",
            "alloc final": "alloc final",
        }
        self.assert_becomes(forms, private=["al"])

    def test_the_parts_of_a_name(self):
        forms = {"ann_lee": "USER", "Lee's run": "USER's run", "lab.acme.zz": "ADDRESS"}
        facts = ["model.path=/home/ann.lee@lab.acme.zz/m"]
        self.assert_becomes(forms, facts=facts)

    def test_users_that_no_trace_states(self):
        forms = {
            "/home/bob": "/home/USER",
            "/home/ubuntu/a.py": "/home/USER/a.py",
            "/home/b/bob/a.py": "/home/USER/DIR1/a.py",
            "/Users/Bob Roe/a.py": "/Users/USER/a.py",
            "/mnt/c/Bob Roe/a.py": "/mnt/c/DIR1/a.py",
            "/scratch/bob": "/scratch/USER",
            "~bob/a.py": "~USER/a.py",
            "/tmp/pytest-of-bob/test/a.py": "/tmp/DIR1/test/a.py",
            "pytest-of-bob torchinductor_bob": "pytest-of-USER torchinductor_USER",
            "/lustre/u1234567/models/m": "/DIR1/DIR1/models/m",
            "../bob/m": "../DIR1/m",
        }
        self.assert_becomes(forms)

    def test_a_host(self):
        forms = {
            "gpu7.corp.acme": "host-1",
            "on GPU7:8000": "on host-1:8000",
            "gpu7.corp": "host-1",
            "run_gpu7.log": "run_host-1.log",
            "http://gpu7:80/v1": "http://host-1:80/v1",
            "in corp.acme": "in ADDRESS",
        }
        self.assert_becomes(forms, facts=["host=gpu7.corp.acme"])

    def test_addresses(self):
        forms = {
            "10.9.8.7:80, 10.9.8.8.": "ADDRESS:80, ADDRESS.",
            "ip-10-0-0-1": "ip-ADDRESS",
            "ip-10-0-0-1.ec2.internal": "ADDRESS",
            "[fd00::7]:80 2001:db8:0:1:2:3:4:5": "[ADDRESS]:80 ADDRESS",
            "::ffff:10.9.8.7": "::ffff:ADDRESS",
            "02:42:ac:11:00:02 02-42-AC-11-00-02 0242.ac11.0002": "ADDRESS ADDRESS ADDRESS",
            "<bob.roe+x@mail.example>": "<ADDRESS>",
            "bob%40mail.example": "ADDRESS",
            "ssh bob@node9": "ssh ADDRESS",
            "img.corp.example *.corp.example": "ADDRESS *.ADDRESS",
            "node9:29500": "ADDRESS:29500",
            "redis://cache:6379": "redis://ADDRESS:6379",
            "https://bob:pa/ss@box/bob/m?sig=a": "https://ADDRESS/DIR1/m?ADDRESS",
        }
        self.assert_becomes(forms)

    def test_what_only_looks_private_stays(self):
        texts = (
            "Qwen/Qwen2.5-VL-7B-Instruct google/gemma-3-4b-it org/model@main python@3.12",
            "/models/Llama-3.1-8B/checkpoint-500 /usr/local/cuda-12.8/lib64/libcublas.so.12.8.4.1",
            "/data/hub/models--acme--eye/snapshots/0f3a99/eye.gguf",
            "vllm.entrypoints.openai.api_server c10::add ray::Worker.run a2.py:1234 step:1000",
            "12:30:45 1/4 of request 7/9 http://localhost:8000 127.0.0.1 100% fp8",
            "the model of root",
        )
        private = ["gemma", "fp", "model", "root", "vllm"]
        self.assert_becomes({text: text for text in texts}, private=private)


class Diagnosis(PrivacyTestCase):
    def test_a_user_may_have_the_name_of_anything_in_the_engine(self):
        variables = ("USER", "LOGNAME", "SUDO_USER", "HOME")
        for launch, *names in (
            (TWO_RANKS, "vllm", "root", "model", "/home/vllm"),
            (TWO_RANKS, "max", "utilization", "executor", "/home/site"),
            (FOUNDING[0], "turbomind", "builders", "chat", "/srv/engines"),
            (FOUNDING[1], "llama-server", "mtmd", "clip", "/home/ggml"),
        ):
            with self.subTest(names):
                folder, pack = self.recorded(launch), self.scratch() / "a.zip"
                self.output(
                    "pack", folder, "-o", pack, env=dict(zip(variables, names, strict=True))
                )
                original, packed = json_report(folder), json_report(pack)
                self.assertEqual(verdict(packed), verdict(original))
                self.assertEqual(packed["settings"], original["settings"])

    def test_a_host_may_have_the_name_of_its_gpu(self):
        name = traces.record(reader.STRING, 1, text=b"NVIDIA A100")
        gpu = traces.record(reader.DEVICE, 1, 1 << 30, 0, 1)
        folder = self.first_release(name, gpu, facts=["host=a100"])
        self.assertEqual(self.packed_texts(folder, reader.STRING), ["NVIDIA A100"])

    def test_rules_that_name_private_things_still_apply(self):
        home = self.scratch()
        body = "def marguerite_cache(): take(700)\ndef other(): take(300)\n"
        body += "marguerite_cache(); other(); take(30000)"
        script = self.script(home / "planted" / "app.py", body)
        (home / "own").write_text("phase kv_cache function=marguerite_* # by zebedee\n")
        (home / "given").write_text("phase adapters function=other file=*/planted/*\n")
        env = {"USER": "marguerite", "VLMTRACE_RULES": home / "own"}
        folder = self.fail_with(sys.executable, script, **env).folder
        outputs = self.shared(folder, "--rules", home / "given")
        self.assert_absent(["marguerite", "planted", "zebedee"], outputs)
        self.assertRegex(outputs["markdown"], r"(?s)kv cache \| 700 mib.*adapters \| 300 mib")
        packed = json_report(self.written("a.zip", "pack", folder))
        self.assertEqual(packed["devices"][0]["phases"]["kv_cache"], 700 << 20)


class Planted(PrivacyTestCase):
    """Random words go wherever a command, its environment, its user and its host may have one."""

    SEEDS = range(32)

    def word(self):
        """No output has one by chance: the rare letters see to that."""
        letters = self.random.choices(string.ascii_lowercase, k=self.random.randint(2, 9))
        self.planted.append("".join([letters[0], "qz", *letters[1:], "j"]))
        return self.planted[-1]

    def unlisted_arguments(self):
        word, pick = self.word, self.random.choice
        values = (
            word,
            lambda: f"{word()} {word()}, {word()}?",
            lambda: f"{word()}\n'{word()}' \"{word()}\" --{word()}",
            lambda: json.dumps({word(): [word(), {word(): word()}]}),
            lambda: f"https://{word()}:{word()}@{word()}.example/{word()}?{word()}={word()}",
            lambda: f"/{word()}/{word()}.txt",
            lambda: f"{word()}={word()}",
            lambda: f"{word()}@{word()}.example",
        )
        flags = ("--api-key", "--host", "--prompt", "-p", "--served-model-name", "--new-flag", "-c")
        arguments = []
        for value in self.random.sample(values * 3, 3 * len(values)):
            flag, text = pick(flags), value()
            arguments += pick(([flag, text], [f"{flag}={text}"], [flag, text, word()]))
            if self.random.random() < 0.3:
                arguments += pick(
                    (
                        ["--max-num-seqs", "8", word()],
                        ["--dtype", word()],
                        ["--enforce-eager", word()],
                        ["--mm-processor-kwargs", json.dumps({"max_pixels": 9, word(): word()})],
                        [f"--hf-overrides.{word()}={word()}"],
                    )
                )
        return [*arguments, "--max-model-len", "4096", "--", word(), f"--{word()}"]

    def plant(self, seed):
        """Returns the run, the words that its trace may not hold, and those that it may."""
        self.random, self.planted = random.Random(seed), []
        word, pick = self.word, self.random.choice
        own, short, domain = word(), word(), f"{word()}.{pick(('example', word()))}"
        user = pick((own, own.title(), f"{own}@{domain}", f"{own}.{word()}"))
        host = pick((short, f"{short}.{domain}", f"{short}-7.{domain}"))
        home = self.scratch() / word() / user
        folder = pick((home, home.parent / f"{own}s_work", self.scratch() / word()))
        model = pick((home, folder)) / f"{own}-tuned"
        model.mkdir(parents=True)
        (model / "config.json").write_text(json.dumps({"model_type": own, "_name_or_path": user}))
        body = f"""
from toy_torch import *
class {own.title()}Net(Module):
    @classmethod
    def from_pretrained(cls):
        tensor(take(2), 1, "weights")
        return cls()
    def forward(self, {own}_images, input_ids):
        torch_fails(30000)
def work_of_{own}():
    mark({f"{user} on {host} in {home}"!r}); mark({f"{own.upper()}:{host.split('.')[0]}"!r})
    optimizer = type("SGD_of_{own}", (Optimizer,), {{}})()
    {own.title()}Net.from_pretrained()(shaped(1, 3, 64, 64), shaped(1, 9))
    {FAILS}
work_of_{own}()"""
        script = self.script(folder / f"{own}_app.py", body)
        env = {"USER": user, "LOGNAME": user, "HOME": home, "SUDO_USER": word()}
        env["VLMTRACE_LAUNCH"] = pick((None, f"{own}-{env['SUDO_USER']}"))
        names, self.planted = self.planted, []

        variables = ("HF_TOKEN", "VLLM_API_KEY", "MASTER_ADDR", "CUDA_MODULE_LOADING", "RANK")
        env |= {name: word() for name in (*variables, word().upper())}
        start = pick(
            (
                [script],
                ["-X", word(), script],
                ["-c", f"{word()} = 1; exec(open({str(script)!r}).read())"],
            )
        )
        command = [*self.on_host(host), sys.executable, *start, "--model", model]
        return self.fail_with(*command, *self.unlisted_arguments(), **env), self.planted, names

    def test_no_planted_word_leaves(self):
        for seed in self.SEEDS:
            with self.subTest(seed=seed):
                run, values, names = self.plant(seed)
                texts = [record.text for trace in run.traces for record in reader.read(trace)]
                recorded = decoded(b"\n".join(texts).decode())
                for form in ("{}_images", "sgd_of_{}", "{}net"):
                    self.assertIn(form.format(names[0]), recorded)
                self.assertGreater(len(values), 50)
                self.assert_absent(values, {"trace": recorded})
                outputs = self.shared(run.folder)
                self.assert_absent([*values, *names], outputs)
                for name in ("pack", "markdown", "html"):
                    self.assertIn("--max-model-len 4096", outputs[name])
                    self.assertIn("user-tuned", outputs[name])
