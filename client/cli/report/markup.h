/* The only way by which text from burp, a worker or the user gets into the page. */
#pragma once

/* Prints it as text, in an element or in an attribute with double quotes. */
void markup_text(const char *text);

/* Prints `opening`, which is a tag and perhaps attributes, then the text and the closing tag. */
void markup_element(const char *opening, const char *text);
