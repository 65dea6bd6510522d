// SPDX-License-Identifier: GPL-2.0
import java.io.PrintWriter;
import java.util.Arrays;
import java.util.stream.Collectors;
import javax.tools.ToolProvider;

/**
 * Run javac again and again, while another thread dumps the stacks as jstack does. That stops the
 * main thread at a safepoint, which is a wait of which perf takes a sample.
 */
public class Real {
	static final int DUMPS = 500;

	static String json(StackTraceElement frame) {
		return "[\"" + frame.getClassName() + "." + frame.getMethodName() + "\", \"" +
		       frame.getFileName() + "\", " + Math.max(frame.getLineNumber(), 0) + "]";
	}

	static void dump(Thread thread) {
		try (PrintWriter own = new PrintWriter("own.txt")) {
			for (int i = 0; i < DUMPS; i++) {
				Thread.sleep(40);
				long from = System.nanoTime();
				StackTraceElement[] frames = Thread.getAllStackTraces().get(thread);
				long to = System.nanoTime();

				own.println("{\"from\": " + from + ", \"to\": " + to + ", \"frames\": [" +
					    Arrays.stream(frames).map(Real::json).collect(Collectors.joining(", ")) +
					    "]}");
			}
		} catch (Exception e) {
			throw new IllegalStateException(e);
		}
		System.exit(0);
	}

	public static void main(String[] args) {
		Thread main = Thread.currentThread();

		new Thread(() -> dump(main)).start();
		while (ToolProvider.getSystemJavaCompiler().run(null, null, null, "-d", "out", args[0]) == 0)
			continue;
		System.exit(1);
	}
}
