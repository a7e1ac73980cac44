/* Reads the top-level `name: value` lines of an engine's YAML file of settings. */
#pragma once

/* Names come with '-' for '_', and a value is its first word. Changes `text`. */
void config_file_parse(char *text, void (*take)(const char *name, const char *value));
