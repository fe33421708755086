/* The shim is a shared object that is preloaded into each child. See shim.c. */
#pragma once

/* What it writes to standard error, once, when it has first taken effect. */
#define SHIM_ANNOUNCEMENT "burpmq shim in effect"

/* Its image, which shim_image.S builds into the worker, so that there is no file to go missing. */
extern const char shim_image[], shim_image_end[];
