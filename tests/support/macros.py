"""G-code macros for the fake Klipper, with the few commands that rigwatch's macros use."""

import ast
import configparser
import shlex

import jinja2


class Refusal(Exception):
    pass


def _refuse(message):
    raise Refusal(message)


class Macros:
    """Expands macros, and has `klipper` run the resulting lines."""

    def __init__(self, klipper, text):
        parser = configparser.RawConfigParser(inline_comment_prefixes=(";", "#"))
        parser.read_string(text)
        environment = jinja2.Environment("{%", "%}", "{", "}")
        self._klipper, self.templates = klipper, {}
        for section in parser.sections():
            self.templates[section.split()[1]] = environment.from_string(parser[section]["gcode"])
            klipper.objects[section] = {
                name.removeprefix("variable_"): ast.literal_eval(value)
                for name, value in parser[section].items()
                if name.startswith("variable_")
            }

    def call(self, name, params):
        objects, said = self._klipper.objects, []
        top = dict(zip("xyz", objects["toolhead"]["axis_maximum"], strict=False))
        script = self.templates[name].render(
            printer=objects | {"toolhead": objects["toolhead"] | {"axis_maximum": top}},
            params=params,
            action_respond_info=lambda message: said.append(message) or "",
            action_raise_error=_refuse,
            **objects[f"gcode_macro {name}"],
        )
        self._klipper.run(script)
        # Klipper prints these first, but answers no query until the macro waits for something.
        for message in said:
            self._klipper.print(f"// {message}")


def parameters(line):
    words = shlex.split(line, comments=True)[1:]
    return {name.upper(): value for name, _, value in (word.partition("=") for word in words)}
