/* SHIM_PATH is where the build has put the shim. */
    .section .rodata
    .global shim_image, shim_image_end
shim_image:
    .incbin SHIM_PATH
shim_image_end:

    .section .note.GNU-stack, "", %progbits
