/* The page's style sheet as a C string. STYLE_PATH is where the build finds it. */
    .section .rodata
    .global report_style
report_style:
    .incbin STYLE_PATH
    .byte 0

    .section .note.GNU-stack, "", %progbits
